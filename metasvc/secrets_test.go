package metasvc

import (
	"context"
	"testing"

	"github.com/tidehouse/tidehouse/internal/storage/credential"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/metasvc/internal/catalog"
	"github.com/tidehouse/tidehouse/metasvc/internal/testbed"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const signingQuery = "SELECT HMAC('sha256', s, 'word') FROM source"

// lateKey is a term with a materialized view that it has loaded without its key, which is supplied from then on.
type lateKey struct {
	*rig
	id    string
	begun rewriting
}

func newLateKey(t *testing.T) *lateKey {
	var supplied []string
	r := (&rig{t: t, client: testbed.Etcd(t), bucket: testbed.NewStore(), keys: func() []string { return supplied }}).elect("a/", false)
	lost, err := credential.NewKeys("lost")
	check(t, err)
	def := &storev1.Table{Id: layout.NewID(), Database: catalog.DefaultDatabase, Name: "signed", Buckets: 1}
	def.View = &storev1.View{Query: signingQuery, Source: &storev1.Reference{Name: "source"}}
	r.do(&storev1.Op{Kind: &storev1.Op_CreateTable{CreateTable: credential.Encrypt(lost, def)}})
	supplied = []string{"lost"}
	return &lateKey{rig: r, id: def.Id}
}

func (l *lateKey) def() *storev1.Table { return l.version.Get().Tables[l.id].Def }

func (l *lateKey) begin(m *storev1.Mutation) {
	l.t.Helper()
	begin := &storev1.BeginMutation{TableId: l.id, SchemaVersion: l.def().SchemaVersion, Mutation: m}
	l.do(&storev1.Op{Kind: &storev1.Op_BeginMutation{BeginMutation: begin}})
}

// wantAfterSettling gives the term its turns, with a checkpoint after each.
func (l *lateKey) wantAfterSettling(opened bool) {
	l.t.Helper()
	for range 2 {
		check(l.t, l.settleSecrets(l.ctx, &l.begun))
		check(l.t, l.journal.Checkpoint(l.ctx, l.catalog.Checkpoint(), l.version.Get()))
	}
	if query, settled := l.def().View.Query, l.journal.Keyring().Settled(); (query == signingQuery) != opened || settled != opened {
		l.t.Fatalf("the query is %s, and settled is %t", query, settled)
	}
}

func TestALateKeyOpensAViewWithAPendingMutation(t *testing.T) {
	l := newLateKey(t)
	l.begin(&storev1.Mutation{Id: "m", Kind: storev1.MutationKind_MUTATION_KIND_MUTATE})
	l.wantAfterSettling(true)
}

func TestALateKeyOpensAViewOnceItsAlterHasEnded(t *testing.T) {
	l := newLateKey(t)
	l.begin(&storev1.Mutation{Id: "m", Kind: storev1.MutationKind_MUTATION_KIND_ALTER, Table: l.def()})
	l.wantAfterSettling(false)
	finish := &storev1.SwapParts{TableId: l.id, SchemaVersion: l.def().SchemaVersion, MutationId: "m"}
	l.do(&storev1.Op{Kind: &storev1.Op_SwapParts{SwapParts: finish}})
	l.wantAfterSettling(true)
}

func TestALateKeyOpensPastDefinitions(t *testing.T) {
	l := newLateKey(t)
	req := &clusterv1.PastRequest{Moment: &clusterv1.PastRequest_Version{Version: l.version.Get().Number}}
	l.wantAfterSettling(true)
	resp, err := metaServer{}.Past(context.WithValue(l.ctx, termKey{}, l.term), req)
	check(t, err)
	if query := resp.Catalog.Tables[0].Table.View.Query; query != signingQuery {
		t.Errorf("the past query is %s", query)
	}
}
