package credential

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Each has MARK in its secrets, and nowhere else.
var withSecrets = []string{
	"SELECT * FROM s3('https://h/b/k', 'MARK', 'MARK', 'CSV', 'n UInt8')",
	`SELECT * FROM s3('https://h/b/k', MARK, "MARK")`,
	"SELECT * FROM s3('https://h/b/k', $$MARK$$, concat('MA', 'MARK'))",
	"SELECT * FROM s3('https://h/b/k?X-Amz-Signature=MARK')",
	"SELECT * FROM s3('https://h/b/k', access_key_id = 'MARK', secret_access_key = 'MARK')",
	"WITH 'MARK' AS a, a || 'MARK' AS b SELECT * FROM s3('https://h/b/k', 'id', b)",
	"SELECT * FROM url('https://u:MARK/MARK@h/p', 'CSV', headers('Authorization' = 'Bearer MARK'))",
	"SELECT * FROM url('https://u:' || 'MARK' || '@h/p')",
	"SELECT * FROM url(concat('https://u:', 'MARK', '@h/p'))",
	"SELECT * FROM icebergS3Cluster('default', 's3://b/t', 'MARK', 'MARK', SETTINGS storage_auth_header = 'X: MARK')",
	"SELECT * FROM remote('h', db.t, 'user', 'MARK'), mysql('h', 'db', 't', 'user', 'MARK')",
	"SELECT * FROM remote('h', view(SELECT * FROM s3('https://h/b/k', 'MARK', 'MARK')))",
	"SELECT * FROM azureBlobStorage('DefaultEndpointsProtocol=https;AccountKey=MARK', 'c', 'b')",
	"SELECT decrypt('aes-256-gcm', c, unhex('MARK'), iv), HMAC('sha256', s, 'MARK') FROM t",
	"SELECT 1 SETTINGS x = 'https://u:MARK@h'",
	`(n UInt8) SOURCE(CLICKHOUSE(QUERY 'SELECT * FROM icebergS3(\'s3://b/t\', \'MARK\', \'MARK\')'))`,
	"DELETE WHERE n IN (SELECT n FROM s3('https://h/b/k', 'MARK', 'MARK",
	"SELECT * FROM url('https://h/p?user=a@b.com&token=MARK')",
	"SELECT * FROM s3('https://h:9000/b/k?GoogleAccessId=a@b.com&Signature=MARK')",
	"SELECT * FROM url('https://u:MARK?MARK@h/p'), url('https://MARK@h/p?MARK')",
	"UPDATE s = HMAC(‘sha256’, s, ‘MARK’) WHERE 1",
	"WITH 'MARK' AS k SELECT encrypt('aes-256-gcm', decrypt('aes-256-gcm', s, unhex(k)), key), encryptName(s, 'MARK')",
	"WITH 'MARK' AS k SELECT encrypt('aes-256-gcm', s, HMAC('sha256', k, salt))",
}

var withoutSecrets = []string{
	"SELECT 'password', secret, icebergBucket(4, 'a') FROM t WHERE password = 'a (b)' AND url = 'https://h/p?q=1'",
	"SELECT n AS CSV2, 'x' FROM s3('https://h/b/k', NOSIGN, 'CSVWithNames', 'n UInt8, s String', 'gzip')",
	"SELECT * FROM url('https://h/p', JSONEachRow)",
	"SELECT * FROM remote('h', 'db', 't'), cluster('default', 'db', 't')",
	"SELECT * FROM icebergS3('s3://b/t', SETTINGS storage_region = 'eu-west-1')",
	"SELECT encrypt('aes-256-gcm', s, k, iv) FROM t",
	"SELECT HMAC('sha256', lower(email), k) AS email FROM t WHERE kind = 'click'",
	"SELECT url['host'], s3['bucket'], mysql['version'] FROM t",
	"SELECT toCrypto(n, 'BTC') FROM crypto_prices(day = '2026-01-01', coin = 'BTC'), iceberg_sales(region = 'eu', shop = 'a')",
	`SELECT replaceRegexpOne(u, '://[^:]+:[^@]+@', '://') FROM t WHERE u LIKE 'https://%:%@%'`,
	"SELECT * FROM url('https://h/set@main/p', 'Template', 'ip IPv4'), s3('https://h/b/part_?.tsv', NOSIGN, 'Template', 'a Point')",
	"SELECT * FROM s3('https://h/b/k', 'TSKV', 'ip IPv4'), s3('https://h/b/k', TabSeparatedRaw, 'a Decimal64(2)')",
}

func TestAPasswordMayLookLikeAFormat(t *testing.T) {
	if got := hideSQL("FROM mysql('h', 'db', 't', 'user', 'native')"); strings.Contains(got, "native") {
		t.Errorf("it is stored as %s", got)
	}
}

// A record with text that is not UTF-8 cannot be stored, which would end the leader's term.
func TestBytesBesideASecretStayEscaped(t *testing.T) {
	stored := Encrypt(keysOf(t, "key"), &storev1.View{Query: `SELECT '\xFF https://u:MARK@h'`})
	if _, err := proto.Marshal(stored); err != nil || stored.Query != `SELECT '\xFF https://[ENCRYPTED]@h'` {
		t.Errorf("the query is stored as %q (%v)", stored.Query, err)
	}
}

// Past definitions stay in the catalog as they were loaded, without the key.
func TestAKeyThatComesLateCanBeRotatedAway(t *testing.T) {
	loaded := Decrypt(keysOf(t, "new"), Encrypt(keysOf(t, "old"), kafkaTable()))
	if got := Decrypt(keysOf(t, "new"), Encrypt(keysOf(t, "new", "old"), loaded)); !proto.Equal(got, kafkaTable()) {
		t.Errorf("without the old key the table is %v", got)
	}
}

func TestOnlySecretsAreHiddenInSQL(t *testing.T) {
	for _, sql := range withSecrets {
		if got := hideSQL(sql); strings.Contains(got, "MARK") || !strings.Contains(got, Placeholder) {
			t.Errorf("%s is stored as %s", sql, got)
		}
		if !Unfilled(hideSQL(sql)) {
			t.Errorf("%s could be run without its secrets", hideSQL(sql))
		}
	}
	for _, sql := range withoutSecrets {
		if got := hideSQL(sql); got != sql {
			t.Errorf("%s is stored as %s, and would need the key", sql, got)
		}
	}
}

func keysOf(t testing.TB, texts ...string) *Keys {
	k, err := NewKeys(texts...)
	if err != nil {
		t.Fatal(err)
	}
	return k
}

// The way leads through a metad that lacks the key, and stores the view again.
func FuzzAViewComesBackAsItWas(f *testing.F) {
	for _, sql := range slices.Concat(withSecrets, withoutSecrets, []string{`url('a'"b`}) {
		f.Add(sql)
	}
	right, wrong := keysOf(f, "right"), keysOf(f, "wrong")
	f.Fuzz(func(t *testing.T, sql string) {
		view := &storev1.View{Query: sql}
		if got := Decrypt(right, Encrypt(wrong, Decrypt(wrong, Encrypt(right, view)))); !proto.Equal(got, view) {
			t.Errorf("%q comes back as %q", sql, got.Query)
		}
	})
}

func kafkaTable() *storev1.Table {
	return &storev1.Table{Database: "db", Name: "q", Kafka: &storev1.Kafka{Settings: map[string]string{
		"kafka_broker_list": "b:9092", "kafka_sasl_password": "MARK", "format_avro_schema_registry_url": "https://u:MARK@registry",
	}}}
}

func fullCheckpoint() *storev1.Checkpoint {
	lake := func() *storev1.Lake {
		return &storev1.Lake{Following: &storev1.Following{Error: "MARK"}, Settings: map[string]string{
			"url": "s3://b/t", "access_key_id": "MARK", "secret_access_key": "MARK", "session_token": "MARK", "storage_auth_header": "MARK",
			"catalog_credential": "MARK",
		}}
	}
	commands := &storev1.Commands{Sql: "DELETE WHERE n IN s3('s3://b/k', 'MARK', {k:String})", Params: map[string]string{"param_k": "MARK"}}
	dictionary := &storev1.View{Query: withSecrets[0], Dictionary: &storev1.Dictionary{Declared: withSecrets[15]}}
	return &storev1.Checkpoint{
		Databases: []*storev1.Database{{Name: "plain"}, {Name: "lake", Lake: lake()}},
		Tables: []*storev1.CheckpointTable{
			{Table: kafkaTable(), Past: []*storev1.PastDefinition{{Table: kafkaTable()}}},
			{Table: &storev1.Table{Lake: lake()}}, {Table: &storev1.Table{View: dictionary}}, {Table: &storev1.Table{Conversion: commands}},
			{State: &storev1.TableState{Mutations: []*storev1.Mutation{
				{Commands: commands, Description: commands.Sql, Error: "MARK", Table: kafkaTable()}, {Description: "UPDATE s = 'MARK', …"},
			}}},
		},
		Records: []*storev1.Record{
			{Kind: &storev1.Record_Publication{Publication: &storev1.Publication{Settings: lake().Settings, Error: "MARK"}}},
			{Kind: &storev1.Record_Session{Session: &storev1.Session{
				Params: map[string][]byte{"param_k": []byte("MARK"), "readonly": []byte("1")},
			}}},
		},
	}
}

func TestNoSecretIsStoredAndAllComeBack(t *testing.T) {
	old, both, given := keysOf(t, "old"), keysOf(t, "new", "old"), fullCheckpoint()
	stored := Encrypt(old, given)
	if encoded, err := proto.Marshal(stored); err != nil || bytes.Contains(encoded, []byte("MARK")) {
		t.Errorf("the checkpoint is stored as %v (%v)", stored, err)
	}
	if !proto.Equal(given, fullCheckpoint()) {
		t.Errorf("encrypting has changed the catalog to %v", given)
	}
	if got := Decrypt(keysOf(t, "new"), Encrypt(both, Decrypt(both, stored))); !proto.Equal(got, given) {
		t.Errorf("after a rotation the checkpoint is %v", got)
	}
	if session := Decrypt(keysOf(t, "new"), stored).Records[1].GetSession(); len(session.Params) != 1 || len(session.Secrets) > 0 {
		t.Errorf("without the key the session is %v, want only its setting", session)
	}
}

func TestAnEditWithoutSecretsIsNotCopied(t *testing.T) {
	entry := &storev1.LogEntry{Edits: []*storev1.Edit{{Ops: []*storev1.Op{
		{Kind: &storev1.Op_AddParts{AddParts: &storev1.AddParts{Parts: []*storev1.Part{{}}}}},
		{Kind: &storev1.Op_CreateTable{CreateTable: &storev1.Table{View: &storev1.View{Query: withoutSecrets[0]}}}},
	}}}}
	if Encrypt(keysOf(t, "key"), entry) != entry {
		t.Error("the entry was copied")
	}
}

func TestASecretOpensOnlyWhereItWas(t *testing.T) {
	keys := keysOf(t, "key")
	for name, change := range map[string]func(*storev1.Kafka){
		"other brokers": func(k *storev1.Kafka) { k.Settings["kafka_broker_list"] = "other:9092" },
		"other places": func(k *storev1.Kafka) {
			k.Secrets[0].Place, k.Secrets[1].Place = k.Secrets[1].Place, k.Secrets[0].Place
		},
	} {
		def := Encrypt(keys, kafkaTable())
		change(def.Kafka)
		if def = Decrypt(keys, def); len(OfTable(def).Names) != 2 || strings.Contains(def.String(), "MARK") {
			t.Errorf("with %s the table is %v", name, def)
		}
	}
}

func TestASecretIsMissingUntilItIsGivenAgain(t *testing.T) {
	other := keysOf(t, "other")
	def := Decrypt(other, Encrypt(keysOf(t, "key"), kafkaTable()))
	const want = "ALTER TABLE db.q MODIFY SETTING " +
		"format_avro_schema_registry_url = 'https://[ENCRYPTED]@registry', kafka_sasl_password = '[ENCRYPTED]'"
	if got := OfTable(def).Statement; got != want {
		t.Errorf("the statement is %s, want %s", got, want)
	}
	def.Kafka.Settings = kafkaTable().Kafka.Settings
	if missing := OfTable(def); missing != nil {
		t.Errorf("%v is still missing", missing)
	}
	if got := Decrypt(other, Encrypt(other, def)); !proto.Equal(got, kafkaTable()) {
		t.Errorf("the table comes back as %v", got)
	}
}

func TestAMutationNeedsNoKeyForPlainParameters(t *testing.T) {
	commands := &storev1.Commands{Sql: "DELETE WHERE id = {id:UInt8}", Params: map[string]string{"param_id": "7", "param_unused": "MARK"}}
	got := Decrypt(keysOf(t, "other"), Encrypt(keysOf(t, "key"), commands))
	if got.Params["param_id"] != "7" || got.Params["param_unused"] != Placeholder || OfCommands(&storev1.Table{}, got) != nil {
		t.Errorf("without the key the commands are %v", got)
	}
}

func TestAWeakKeyIsRefusedAndNotRepeated(t *testing.T) {
	if _, err := Load(NewKey()+" MARK", "", nil); err == nil || strings.Contains(err.Error(), "MARK") {
		t.Errorf("a short key gives %v", err)
	}
}
