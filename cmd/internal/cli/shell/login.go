package shell

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/term"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqlclient"
)

// Login asks for the password, if somebody is there and the server refuses the one that it has. Any other failure
// is left for the first statement to report.
func (s *Shell) Login(ctx context.Context) error {
	keyboard := terminal(s.In)
	if keyboard == nil && terminal(s.Err) != nil {
		if tty, err := os.Open("/dev/tty"); err == nil {
			defer tty.Close()
			keyboard = tty
		}
	}
	if keyboard == nil {
		return nil
	}
	_, err := s.Client.Value(ctx, "SELECT 1")
	if !LoginRefused(err) {
		return nil
	}
	s.Client.Password, err = s.askPassword(keyboard)
	return err
}

// LoginRefused reports whether the server wants another user or password.
func LoginRefused(err error) bool {
	return sqlclient.HasCode(err, codeAuthenticationFailed) || sqlclient.HasCode(err, codeRequiredPassword)
}

// askPassword turns the echo off before it asks. In raw mode Ctrl-C is a key, and cannot leave the echo off.
func (s *Shell) askPassword(keyboard *os.File) (_ string, err error) {
	before, err := term.MakeRaw(int(keyboard.Fd()))
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, term.Restore(int(keyboard.Fd()), before)) }()
	password, err := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{keyboard, s.Err}, "").ReadPassword("Password of " + s.Client.User + ": ")
	if errors.Is(err, io.EOF) {
		fmt.Fprint(s.Err, "\r\n")
		return "", errors.New("no password was given")
	}
	return password, err
}
