package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/gofrs/flock"
)

// reservation holds what two clusters cannot share: the lock on the folder, and the listeners of the public addresses.
type reservation struct {
	http, native, admin *net.TCPListener
	kafka               *net.TCPListener // nil without a broker
	metrics             *net.TCPListener // nil unless asked for
	held                []io.Closer
}

// reserve takes the folder and all addresses, or none of them. It creates the folder only once it has the addresses.
func reserve(cfg Config) (_ *reservation, err error) {
	c := &reservation{}
	defer func() {
		if err != nil {
			c.release()
		}
	}()
	// A second `up` with the same flags should hear about the folder, not about a port.
	lock := flock.New(filepath.Join(cfg.Dir, "lock"))
	c.held = append(c.held, lock)
	if _, err := os.Stat(lock.Path()); err == nil {
		if err := lockFolder(lock); err != nil {
			return nil, err
		}
	}
	if c.http, err = c.listen("--http", cfg.HTTP); err != nil {
		return nil, err
	}
	if c.native, err = c.listen("--native", cfg.Native); err != nil {
		return nil, err
	}
	if c.admin, err = c.listenForChild("--admin", cfg.Admin); err != nil {
		return nil, err
	}
	if cfg.Metrics != "" {
		if c.metrics, err = c.listen("--metrics", cfg.Metrics); err != nil {
			return nil, err
		}
	}
	if cfg.Kafka != "" {
		if c.kafka, err = c.listenForChild("--kafka", cfg.Kafka); err != nil {
			return nil, err
		}
	}
	if err := os.MkdirAll(cfg.Dir, 0o700); err != nil {
		return nil, fmt.Errorf("--dir: %w", err)
	}
	return c, lockFolder(lock)
}

func lockFolder(lock *flock.Flock) error {
	locked, err := lock.TryLock()
	if err != nil {
		return fmt.Errorf("--dir: %w", err)
	}
	if !locked {
		return fmt.Errorf("%s is in use by another `tidehouse up` that is already running: stop it, or choose another --dir",
			filepath.Dir(lock.Path()))
	}
	return nil
}

func (c *reservation) listen(flag, addr string) (*net.TCPListener, error) {
	l, err := net.Listen("tcp", addr)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%s %s: %w: stop what listens there, or pass another %[1]s", flag, addr, syscall.EADDRINUSE)
	}
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", flag, addr, err)
	}
	c.held = append(c.held, l)
	return l.(*net.TCPListener), nil
}

// listenForChild holds an address until a child takes it over.
func (c *reservation) listenForChild(flag, addr string) (_ *net.TCPListener, err error) {
	if host, port, _ := net.SplitHostPort(addr); port == "0" {
		if addr, err = stableAddr(host); err != nil {
			return nil, fmt.Errorf("%s: %w", flag, err)
		}
	}
	// The child of an `up` that was just killed may hold it a moment longer.
	return backoff.Retry(context.Background(), func() (*net.TCPListener, error) {
		l, err := c.listen(flag, addr)
		if !errors.Is(err, syscall.EADDRINUSE) {
			return l, backoff.Permanent(err)
		}
		return nil, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(pollEvery)), backoff.WithMaxElapsedTime(time.Second))
}

func (c *reservation) release() {
	for _, held := range slices.Backward(c.held) {
		held.Close()
	}
}
