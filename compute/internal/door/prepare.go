package door

import (
	"cmp"
	"maps"
	"net/url"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// prepared is a statement with its user, its database and all its settings.
type prepared struct {
	statement *resolve.Statement
	// session is a copy of the session's record, which is empty if there is none. For a connection it has that one's settings.
	session *storev1.Session
	// inherited is the settings that the user's profile and the session give.
	inherited url.Values
}

// spillingFor returns the settings under which a query spills to disk before it needs so many bytes.
type spillingFor func(bytes int64) map[string]string

// prepare works out who runs a statement and how, from a version's accounts and sessions. A request's settings override its
// session's, and those the profile's.
func prepare(req Request, parsed parse.Statement, head *meta.Head, defaults settings.Defaults, spilling spillingFor) (prepared, error) {
	caller, err := req.Client.principal(head)
	if err != nil {
		return prepared{}, err
	}
	record, err := sessionRecord(req, head)
	if err != nil {
		return prepared{}, err
	}
	profile := caller.Profile()
	inherited := profile.Inherit(record.Params)
	inherited.Del(roleParam)
	params := maps.Clone(inherited)
	maps.Copy(params, req.Input.Params)
	params.Del(roleParam)
	if caller, err = withActiveRoles(caller, head, req.Input.Params, record.Params); err != nil {
		return prepared{}, err
	}
	s, err := resolve.Prepare(parsed, cmp.Or(req.Input.Database, record.Database, req.Client.Database, "default"), params)
	if err != nil {
		return prepared{}, err
	}
	s.Caller = caller
	s.Caller.Temporary = record.Temporary
	if profile.Restricts(inherited) {
		err = profile.CheckChanges(defaults, inherited, slices.Concat(s.Asked, settings.OfParams(req.Input.Params)))
		s = underProfile(s, profile, inherited, spilling)
	}
	return prepared{statement: s, session: record, inherited: inherited}, err
}

// sessionRecord returns a copy of the request's session.
func sessionRecord(req Request, head *meta.Head) (*storev1.Session, error) {
	stored := head.Records.Sessions[sessionKey(req)]
	if stored == nil && (req.Session.Check || req.Client.key != "") {
		return nil, cherr.New(cherr.SessionNotFound, "Session %s has expired, or nothing has been set in it", req.Session.ID)
	}
	record := cmp.Or(proto.CloneOf(stored), &storev1.Session{})
	if req.Client.Connected {
		record.Params = maps.Clone(req.Client.params)
	}
	return record, nil
}

// underProfile adds what the engine must be told for a user whose settings are restricted.
func underProfile(s *resolve.Statement, profile auth.Profile, inherited url.Values, spilling spillingFor) *resolve.Statement {
	if profile.Limit(settings.QueryMemory) != 0 {
		// The statement spills before it meets its limit, unless it has set that up itself.
		for name, value := range spilling(int64(amount(s, settings.QueryMemory))) {
			if !s.Params.Has(name) {
				s = s.WithParam(name, value)
			}
		}
	}
	if len(s.Asked) > 0 && inherited.Get("readonly") == "1" {
		// The engine would refuse every SETTINGS clause, also for those that the profile lets this user change.
		s = s.WithParam("readonly", "2")
	}
	return s
}
