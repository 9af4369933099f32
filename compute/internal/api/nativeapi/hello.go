package nativeapi

import (
	"context"
	"fmt"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

// hello is a client's first packet.
type hello struct {
	agent string
	// revision is the one that both sides speak.
	revision                 uint64
	database, user, password string
}

func (r *reader) hello() (h hello) {
	if kind := r.varint(); kind != clientHello {
		r.refuse(cherr.UnexpectedPacket, "Expected a Hello packet of the native protocol, not packet %d", kind)
	}
	h.agent = fmt.Sprintf("%s %d.%d", r.name(), r.varint(), r.varint())
	if h.revision = min(r.varint(), newestRevision); h.revision < oldestRevision {
		r.refuse(cherr.NotImplemented, "The client speaks revision %d of the native protocol, and the oldest that is served is %d", h.revision, oldestRevision)
	}
	h.database, h.user, h.password = r.name(), r.name(), r.text(maxPasswordBytes, "The password")
	return h
}

type version struct{ major, minor, patch int }

// facts are what clients must be told, or read with, about the engine. They are the same for all of a node's engines.
type facts struct {
	version
	timezone string
	// settings has each setting's type.
	settings map[string]string
}

func readFacts(ctx context.Context, e *engine.Engine) (*facts, error) {
	number, err := engine.One(engine.Select[string](ctx, e, "SELECT version()"))
	if err != nil {
		return nil, err
	}
	f := &facts{timezone: e.TimeZone()}
	if f.settings, err = engine.One(engine.Select[map[string]string](ctx, e, "SELECT anyMap(map(name, toString(type))) FROM system.settings")); err != nil {
		return nil, err
	}
	_, err = fmt.Sscanf(number, "%d.%d.%d", &f.major, &f.minor, &f.patch)
	return f, err
}

// helloPacket is the answer to a client that has logged in.
func (f *facts) helloPacket(revision uint64, node string) []byte {
	var b proto.Buffer
	b.PutUVarInt(serverHello)
	b.PutString("ClickHouse")
	b.PutInt(f.major)
	b.PutInt(f.minor)
	b.PutUVarInt(newestRevision)
	b.PutString(f.timezone)
	if revision >= withDisplayName {
		b.PutString(node)
	}
	if revision >= withVersionPatch {
		b.PutInt(f.patch)
	}
	if revision >= withPasswordRules {
		b.PutUVarInt(0)
	}
	if revision >= withNonce {
		b.PutUInt64(0) // For logins by a cluster's secret, which there are none of.
	}
	return b.Buf
}

// skipServerHello passes the body of the engine's Hello.
func (r *reader) skipServerHello(revision uint64) {
	r.skipStrings(1)
	r.skipVarints(3)
	r.skipStrings(1)
	if revision >= withDisplayName {
		r.skipStrings(1)
	}
	if revision >= withVersionPatch {
		r.skipVarints(1)
	}
	if revision >= withPasswordRules {
		r.skipStrings(2 * r.varint())
	}
	if revision >= withNonce {
		r.skip(8)
	}
}
