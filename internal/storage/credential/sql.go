package credential

import (
	"regexp"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// maxNesting is how deep SQL within strings is looked into, as in a dictionary's QUERY.
const maxNesting = 3

var (
	// login is a URL's user information. A password may have any character.
	login     = regexp.MustCompile(`(?s)//([^/]*:.*|[^/]*)@`)
	signature = regexp.MustCompile(`(?s)([?;]).+`)
	// addressWithUser does not match the patterns with which queries look for such addresses.
	addressWithUser = regexp.MustCompile(`://((\w[^/\s]*)?:[^/\s]*|` + regexp.QuoteMeta(Placeholder) + `)@`)
	// harmless are the arguments that name a format or a compression, or begin like a structure.
	harmless = regexp.MustCompile(`^(?i:auto|nosign|none|gzip|gz|zstd|lz4|xz|bz2|br|` +
		`parquet(metadata)?|orc|avro|arrow(stream)?|native|values|lineasstring|rawblob|tskv|msgpack|npy|bsoneachrow|ndjson|jsonl|` +
		`(csv|(tsv|tabseparated)(raw)?|customseparated|rowbinary|` +
		`json(compact|object)?(strings)?(eachrow|lines|columns|asstring|asobject)?)(withnames(andtypes)?)?)$|` +
		"^\\s*(\\w+|`[^`]+`)\\s+((Nullable|LowCardinality|Array|Map|Tuple|Decimal\\d*|Enum\\d*|FixedString)\\(|" +
		"(U?Int\\d+|Float\\d+|String|Date(Time)?\\d*|UUID|Bool|IPv[46]|JSON|Dynamic)\\b)")
	// objectStore matches the functions that read files of one, in lower case.
	objectStore = regexp.MustCompile(`^(s3|gcs|oss|cosn|azureblobstorage|(iceberg|deltalake|hudi|paimon)(s3|azure|hdfs|local)?)$`)
)

// MaskSQL returns SQL for people to read, with "[HIDDEN]" for all that would be stored encrypted.
func MaskSQL(sql string) string { return hideIn(sql, "[HIDDEN]", 0) }

// Unfilled reports whether SQL has Placeholder where a secret belongs.
func Unfilled(sql string) bool {
	count := strings.Count(sql, Placeholder)
	return count > 0 && strings.Count(MaskSQL(sql), Placeholder) < count
}

func hideSQL(sql string) string { return hideIn(sql, Placeholder, 0) }

// hideAddress hides a URL's user information and its query, which may hold a signature.
func hideAddress(address, with string) string {
	if at := login.FindStringIndex(address); at != nil {
		rest := address[at[1]-len("@"):]
		if strings.ContainsAny(address[at[0]:at[1]], "?;") { // The @ may be within the query.
			rest = "?" + with
		}
		address = address[:at[0]] + "//" + with + rest
	}
	return signature.ReplaceAllString(address, "${1}"+with)
}

// hideString hides what shows itself to be a secret in a string of unknown use.
func hideString(value, with string, nesting int) string {
	if nesting < maxNesting && strings.Contains(value, "(") {
		value = hideIn(value, with, nesting+1)
	}
	return addressWithUser.ReplaceAllLiteralString(value, "://"+with+"@")
}

// call is a pair of brackets, and what the function before them does with its arguments.
type call struct {
	takesSecrets bool
	// outside says that it reaches another server. It then takes a name for a string, too.
	outside bool
	// files says that the server is an object store. An address may then have wildcards, and a format may stand where a key would.
	files bool
	// cipher says that it is one of the engine's ciphers, whose second argument is the data.
	cipher bool
	// plain is how many arguments come before the first that may be a secret.
	plain int
	// inSecret and inData say that the brackets are within such an argument of another call.
	inSecret, inData bool
	// argument is the index of the argument that is being read within these brackets.
	argument int
}

func (c call) atSecret() bool { return c.inSecret || c.takesSecrets && c.argument >= c.plain }

func (c call) atData() bool { return c.inData || c.cipher && c.argument == 1 && !c.inSecret }

// TakesKey reports whether a function is a cipher, or has the name that a user would give to one of their own.
func TakesKey(function string) bool {
	name := strings.ToLower(function)
	return name == "hmac" || strings.Contains(name, "encrypt") || strings.Contains(name, "decrypt")
}

// callAt describes the brackets that open at a position.
func callAt(t *sqltext.Text, at int) call {
	if !t.At(at).Is("(") || !t.At(at-1).IsName() {
		return call{}
	}
	name, inCluster := strings.CutSuffix(strings.ToLower(t.At(at-1).Value()), "cluster")
	c := call{takesSecrets: true, outside: true, plain: 1}
	switch {
	case slices.Contains([]string{"remote", "remotesecure", "mysql", "postgresql"}, name):
		c.plain = 3
	case name == "url":
		c.plain = 4 // The address, format, structure and compression.
	case objectStore.MatchString(name):
		c.files = true
	case TakesKey(name):
		c.outside = false
		c.cipher = slices.Contains([]string{"hmac", "encrypt", "decrypt", "trydecrypt", "aes_encrypt_mysql", "aes_decrypt_mysql"}, name)
	default:
		return call{}
	}
	if inCluster && c.outside {
		c.plain++
	}
	return c
}

// hideIn replaces the credentials of other servers and the keys of ciphers. It takes any text, and errs towards hiding.
func hideIn(sql, with string, nesting int) string {
	if !strings.ContainsAny(sql, "(@") {
		return sql
	}
	t := sqltext.Parse(sql)
	hidden, aliased := findSecrets(t, with, nesting)
	var edits []sqltext.Edit
	for i := range t.Len() {
		value, found := hidden[i]
		if !found && aliased && isString(t.At(i)) {
			value, found = with, true
		}
		if found && value != t.At(i).Value() {
			edits = append(edits, sqltext.Edit{From: i, To: i + 1, With: sqltext.Escape(sqltext.Quote(value))})
		}
	}
	if len(edits) == 0 {
		return sql
	}
	return t.Apply(edits)
}

func isString(token sqltext.Token) bool {
	return token.Kind == sqltext.String || token.Kind == sqltext.Unclosed
}

// findSecrets returns the values to show in place of tokens. aliased says that a secret comes by an alias, so that any
// other string may be part of it.
func findSecrets(t *sqltext.Text, with string, nesting int) (hidden map[int]string, aliased bool) {
	hidden, aliases := map[int]string{}, map[string]bool{}
	for i := range t.Len() {
		if t.At(i).Is("AS") {
			aliases[t.At(i+1).Value()] = true
		}
	}
	open := []call{{}}
	for i := range t.Len() {
		token, in := t.At(i), &open[len(open)-1]
		alone := t.At(i-1).Is("(", ",") && t.At(i+1).Is(",", ")")
		switch {
		case token.Is("(", "[", "{"):
			c := callAt(t, i)
			// An address that is put together has no parts that are known to be plain.
			c.inSecret = in.atSecret() || in.takesSecrets && in.outside && !t.At(i-1).Is("view")
			c.inData = in.atData() && !c.takesSecrets
			open = append(open, c)
		case token.Is(")", "]", "}") && len(open) > 1:
			open = open[:len(open)-1]
		case token.Is(","):
			in.argument++
		case in.files && alone && strings.EqualFold(token.Value(), "NOSIGN") && in.argument == in.plain:
			in.plain = t.Len()
		case token.IsName() && in.atSecret() && !in.atData() && aliases[token.Value()] && !t.At(i-1).Is("AS"):
			aliased = true
		case in.takesSecrets && in.outside && !in.inSecret && (isString(token) || token.IsName() && alone):
			hidden[i] = hideArgument(t, i, *in, alone, with)
		case isString(token) && in.atSecret():
			hidden[i] = hideAllWith(token.Value(), with)
		case isString(token) && in.takesSecrets && alone: // A cipher's mode.
			hidden[i] = token.Value()
		case isString(token):
			if value := hideString(token.Value(), with, nesting); value != token.Value() {
				hidden[i] = value
			}
		}
	}
	return hidden, aliased
}

// hideArgument returns what to show of a token in the arguments of a function that reaches outside.
func hideArgument(t *sqltext.Text, at int, in call, alone bool, with string) string {
	value, setting := t.At(at).Value(), t.At(at-2)
	switch {
	case alone && in.files && !in.atSecret() && !strings.ContainsAny(value, "=@") && !strings.Contains(value, Placeholder):
		return value // Any ? in it is a wildcard.
	case alone && !in.atSecret():
		return hideAddress(value, with)
	case alone && in.files && harmless.MatchString(value):
		return value
	case t.At(at-1).Is("=") && setting.Kind == sqltext.Word && !isSecretSetting(strings.ToLower(setting.Text)) &&
		!strings.Contains(strings.ToLower(setting.Text), "key"):
		return hideAddress(value, with)
	}
	return hideAllWith(value, with)
}

func hideAllWith(value, with string) string {
	if value == "" {
		return ""
	}
	return with
}
