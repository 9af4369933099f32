package journal

import (
	"bytes"
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/internal/storage/credential"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Keyring is the keys for the catalog's secrets at one time: an operator's, and then the one that the cluster has made.
type Keyring struct {
	*credential.Keys
	// Supplied says that the first is an operator's.
	Supplied bool
	// Record is what etcd holds.
	Record *storev1.SecretKeys
}

// Settled reports whether all stored secrets are encrypted with the first key, and nodes have all that the keys open.
func (k *Keyring) Settled() bool { return bytes.Equal(k.Record.Settled, k.Fingerprint) }

// nextKeyring makes a key if there would be none. It forgets that key only once an operator has shown, by supplying
// it, that it is kept elsewhere: backups may need it.
func nextKeyring(record *storev1.SecretKeys, supplied []string) (k *Keyring, err error) {
	k = &Keyring{Supplied: len(supplied) > 0, Record: proto.CloneOf(record)}
	switch {
	case slices.Contains(supplied, record.Generated):
		k.Record.Generated = ""
	case record.Generated == "" && !k.Supplied:
		k.Record.Generated = credential.NewKey()
	}
	if k.Record.Generated != "" {
		supplied = append(slices.Clip(supplied), k.Record.Generated)
	}
	if k.Keys, err = credential.NewKeys(supplied...); err == nil && !k.Settled() {
		k.Record.Settled = nil // Going back to the earlier keys is a change too.
	}
	return k, err
}

// Keyring returns the keys in use.
func (j *Journal) Keyring() *Keyring { return j.keyring.Get() }

// RefreshKeys takes up any change in the supplied keys. Neither it nor Settle may run beside itself or the other.
func (j *Journal) RefreshKeys(ctx context.Context) error {
	record := &storev1.SecretKeys{}
	if old := j.Keyring(); old != nil {
		record = old.Record
	} else if err := j.etcd.get(ctx, secretKeysKey, record); err != nil {
		return err
	}
	var supplied []string
	if j.etcd.Supplied != nil {
		supplied = j.etcd.Supplied()
	}
	next, err := nextKeyring(record, supplied)
	if err == nil && !proto.Equal(next.Record, record) {
		err = j.etcd.put(ctx, secretKeysKey, next.Record) // A key is stored before anything depends on it.
	}
	if err == nil {
		j.keyring.Set(next)
	}
	return err
}

// Settle notes that the keys in use have become Settled.
func (j *Journal) Settle(ctx context.Context) error {
	next := *j.Keyring()
	next.Record = &storev1.SecretKeys{Generated: next.Record.Generated, Settled: next.Fingerprint}
	err := j.etcd.put(ctx, secretKeysKey, next.Record)
	if err == nil {
		j.keyring.Set(&next)
	}
	return err
}

// Encrypts reports whether the cluster's format has secrets encrypted.
func (j *Journal) Encrypts() bool { return seal.EncryptedSecrets.In(j.etcd.Format.Get()) }

// encrypted returns a record as it is stored.
func encrypted[M proto.Message](j *Journal, m M) M {
	if !j.Encrypts() {
		return m
	}
	return credential.Encrypt(j.Keyring().Keys, m)
}

// decrypted returns a stored record as the catalog takes it.
func decrypted[M proto.Message](j *Journal, m M) M { return credential.Decrypt(j.Keyring().Keys, m) }

// identifyWithKeys is identify, which may need the keys for a restore. A cluster that it makes or restores has
// no nodes yet, and a checkpoint that those keys have encrypted.
func (j *Journal) identifyWithKeys(ctx context.Context, restore bool) error {
	before := &storev1.Identity{}
	if err := j.etcd.get(ctx, identityKey, before); err != nil {
		return err
	}
	if err := j.RefreshKeys(ctx); err != nil {
		return err
	}
	if err := j.identify(ctx, restore); err != nil || before.Claimed || !j.Encrypts() {
		return err
	}
	return j.Settle(ctx)
}
