package testbed

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/internal/storage/objstore"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
)

// ErrInjected is the error of a request that a test has made fail.
var ErrInjected = errors.New("injected fault")

// Fault stands in for a request, which it may make by calling do. Others may run meanwhile.
type Fault func(do func() error) error

// Fail is a request that never arrives.
func Fail(func() error) error { return ErrInjected }

// LoseReply is a request that takes effect and seems not to.
func LoseReply(do func() error) error { _ = do(); return ErrInjected }

// Before is a request whose sender freezes while f runs.
func Before(f func()) Fault { return func(do func() error) error { f(); return do() } }

// Store has the methods of objstore.Store that metad uses.
type Store struct {
	mu       sync.Mutex
	objects  map[string][]byte
	uploads  map[string]bool
	requests []string
	faults   []*fault
}

type fault struct {
	prefix string
	skip   int
	Fault
}

// NewStore returns an empty store.
func NewStore() *Store { return &Store{objects: map[string][]byte{}, uploads: map[string]bool{}} }

// Inject applies a fault to one request that starts with prefix, as in "PUT log/", after letting skip of them pass.
// The verbs are GET, HEAD, LIST, PUT and DELETE. cancel reports whether it has struck.
func (s *Store) Inject(prefix string, skip int, f Fault) (cancel func() (struck bool)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	added := &fault{prefix, skip, f}
	s.faults = append(s.faults, added)
	return func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.faults = slices.DeleteFunc(s.faults, func(f *fault) bool { return f == added })
		return added.skip < 0
	}
}

// Requests returns those since the last call that start with prefix.
func (s *Store) Requests(prefix string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := s.requests
	s.requests = nil
	return slices.DeleteFunc(all, func(r string) bool { return !strings.HasPrefix(r, prefix) })
}

// Keys returns those of the objects and unfinished uploads in a folder, in order.
func (s *Store) Keys(folder string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	keys := slices.AppendSeq(slices.Collect(maps.Keys(s.objects)), maps.Keys(s.uploads))
	slices.Sort(keys)
	return slices.DeleteFunc(keys, func(key string) bool { return !strings.HasPrefix(key, folder) })
}

// Get returns a copy of an object, or nil.
func (s *Store) Get(key string) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	return bytes.Clone(s.objects[key])
}

// Set replaces an object, or removes it if data is nil.
func (s *Store) Set(key string, data []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.objects[key] = data; data == nil {
		delete(s.objects, key)
	}
}

// Flip damages an object's byte.
func (s *Store) Flip(key string, at uint64) {
	data := s.Get(key)
	data[at] ^= 1
	s.Set(key, data)
}

// BeginUpload leaves a multipart upload unfinished.
func (s *Store) BeginUpload(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.uploads[key] = true
}

func (s *Store) request(ctx context.Context, verb, key string, act func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	name, through := verb+" "+key, Fault(func(do func() error) error { return do() })
	s.mu.Lock()
	s.requests = append(s.requests, name)
	for _, f := range s.faults {
		if strings.HasPrefix(name, f.prefix) {
			if f.skip--; f.skip == -1 {
				through = f.Fault
			}
		}
	}
	s.mu.Unlock()
	err := through(func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		return act()
	})
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func (s *Store) get(ctx context.Context, verb, key string) (data []byte, err error) {
	err = s.request(ctx, verb, key, func() error {
		if data = s.objects[key]; data == nil {
			return objstore.ErrNotFound
		}
		return nil
	})
	return data, err
}

func (s *Store) put(ctx context.Context, key string, data []byte, replace bool) error {
	return s.request(ctx, "PUT", key, func() error {
		if s.objects[key] != nil && !replace {
			return objstore.ErrExists
		}
		s.objects[key] = data
		return nil
	})
}

func (s *Store) String() string { return "memory" }

// Read opens a sealed record.
func (s *Store) Read(ctx context.Context, key string, m proto.Message) error {
	data, err := s.get(ctx, "GET", key)
	if err != nil {
		return err
	}
	return seal.Unmarshal(data, m)
}

// Range reads part of an object.
func (s *Store) Range(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	data, err := s.get(ctx, "GET", key)
	return io.NopCloser(io.NewSectionReader(bytes.NewReader(data), offset, length)), err
}

// Exists reports whether there is an object.
func (s *Store) Exists(ctx context.Context, key string) (bool, error) {
	_, err := s.get(ctx, "HEAD", key)
	if errors.Is(err, objstore.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

// Size returns an object's length.
func (s *Store) Size(ctx context.Context, key string) (int64, error) {
	data, err := s.get(ctx, "HEAD", key)
	return int64(len(data)), err
}

// Write stores a sealed record.
func (s *Store) Write(ctx context.Context, key string, m proto.Message) error {
	data, err := seal.Marshal(m)
	return errors.Join(err, s.put(ctx, key, data, true))
}

// Create stores a sealed record if the key is free.
func (s *Store) Create(ctx context.Context, key string, m proto.Message) error {
	data, err := seal.Marshal(m)
	return errors.Join(err, s.put(ctx, key, data, false))
}

// Stream stores all of r, or nothing.
func (s *Store) Stream(ctx context.Context, key string, r io.Reader, size int64) error {
	data := make([]byte, size)
	if _, err := io.ReadFull(r, data); err != nil {
		return err
	}
	return s.put(ctx, key, data, true)
}

// List visits a folder's objects in order.
func (s *Store) List(ctx context.Context, folder string, visit func(key string, size int64)) error {
	var objects map[string][]byte
	if err := s.request(ctx, "LIST", folder, func() error { objects = maps.Clone(s.objects); return nil }); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(objects)) {
		if strings.HasPrefix(key, folder) {
			visit(key, int64(len(objects[key])))
		}
	}
	return nil
}

// Delete removes objects, one request each.
func (s *Store) Delete(ctx context.Context, keys ...string) error {
	for _, key := range keys {
		if err := s.request(ctx, "DELETE", key, func() error { delete(s.objects, key); return nil }); err != nil {
			return err
		}
	}
	return nil
}

// AbortUploads ends the unfinished uploads that abandoned accepts.
func (s *Store) AbortUploads(ctx context.Context, folder string, abandoned func(key string) bool) error {
	return s.request(ctx, "LIST", "uploads", func() error {
		maps.DeleteFunc(s.uploads, func(key string, _ bool) bool { return strings.HasPrefix(key, folder) && abandoned(key) })
		return nil
	})
}
