package meta

import (
	"fmt"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Records is the catalog's accounts, functions, sessions and publications. It never changes.
type Records struct {
	// Version is one in which the catalog had just these.
	Version uint64
	// Accounts and Functions are by name, Sessions by key.
	Accounts  map[string]*storev1.Account
	Functions map[string]*storev1.Function
	Sessions  map[string]*storev1.Session
	// Publications are by name.
	Publications map[string]*storev1.Publication
	versions     map[string]uint64
}

func newRecords(version uint64, list []*storev1.Record) *Records {
	r := &Records{
		Version: version, versions: map[string]uint64{}, Publications: map[string]*storev1.Publication{},
		Accounts: map[string]*storev1.Account{}, Functions: map[string]*storev1.Function{}, Sessions: map[string]*storev1.Session{},
	}
	for _, record := range list {
		r.versions[record.Key] = record.Version
		switch kind := record.Kind.(type) {
		case *storev1.Record_Account:
			r.Accounts[kind.Account.Name] = kind.Account
		case *storev1.Record_Function:
			r.Functions[kind.Function.Name] = kind.Function
		case *storev1.Record_Session:
			r.Sessions[record.Key[len(sessionPrefix):]] = kind.Session
		case *storev1.Record_Publication:
			r.Publications[kind.Publication.Name] = kind.Publication
		}
	}
	return r
}

const accountPrefix, sessionPrefix = "account/", "session/"

// PutAccount returns the step that sets the account of a name, or with nil deletes it. Like all steps that put a record, it is
// refused if that record has changed since this version.
func (r *Records) PutAccount(name string, a *storev1.Account) *storev1.Op {
	return r.put(accountPrefix+name, a != nil, &storev1.Record{Kind: &storev1.Record_Account{Account: a}})
}

// PutFunction returns the step that sets the SQL function of a name, or with nil deletes it.
func (r *Records) PutFunction(name string, f *storev1.Function) *storev1.Op {
	return r.put("function/"+name, f != nil, &storev1.Record{Kind: &storev1.Record_Function{Function: f}})
}

// PutSession returns the step that sets the session of a key, or with nil deletes it.
func (r *Records) PutSession(key string, s *storev1.Session) *storev1.Op {
	return r.put(sessionPrefix+key, s != nil, &storev1.Record{Kind: &storev1.Record_Session{Session: s}})
}

// PutPublication returns the step that sets the publication of a name, or with nil deletes it.
func (r *Records) PutPublication(name string, p *storev1.Publication) *storev1.Op {
	return r.put("publication/"+name, p != nil, &storev1.Record{Kind: &storev1.Record_Publication{Publication: p}})
}

func (r *Records) put(key string, present bool, record *storev1.Record) *storev1.Op {
	record.Key, record.Version = key, r.versions[key]
	if !present {
		record.Kind = nil
	}
	return &storev1.Op{Kind: &storev1.Op_PutRecord{PutRecord: record}}
}

// AccountVersion returns the version in which a user or role was last changed.
func (r *Records) AccountVersion(name string) uint64 { return r.versions[accountPrefix+name] }

// AccountsStamp is equal for two versions only if they have the same users and roles, with the same rights.
func (r *Records) AccountsStamp() string {
	var latest uint64
	for name := range r.Accounts {
		latest = max(latest, r.AccountVersion(name))
	}
	return fmt.Sprint(len(r.Accounts), " up to ", latest) // A change raises the version, unless it only drops accounts.
}

// Base returns the version itself. A view of the catalog that embeds a Head thereby tells which version it shows.
func (h *Head) Base() *Head { return h }
