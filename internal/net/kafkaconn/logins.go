package kafkaconn

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/tidehouse/tidehouse/internal/net/secret"
)

// LoginsEnv names the environment variable that names a file of logins, for those who give none of their own.
const LoginsEnv = "TIDEHOUSE_KAFKA_LOGINS_FILE"

// Logins is one version of that file. Each login says where and how it may be sent, since whoever defines a table
// chooses its brokers.
type Logins struct{ all []Config }

var loginsFile = sync.OnceValues(func() (*secret.File[*Logins], error) {
	if os.Getenv(LoginsEnv) == "" {
		return nil, nil
	}
	file, err := secret.Follow(os.Getenv(LoginsEnv), parseLogins, slog.Default())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", LoginsEnv, err)
	}
	return file, nil
})

// CurrentLogins returns the same pointer until the file changes, and nil without one. Only the first reading can fail.
func CurrentLogins() (*Logins, error) {
	file, err := loginsFile()
	if file == nil {
		return nil, err
	}
	return file.Get(), nil
}

func parseLogins(text string) (*Logins, error) {
	if strings.TrimSpace(text) == "" {
		return nil, errors.New("the file is empty")
	}
	l := &Logins{}
	for i, line := range strings.Split(text, "\n") {
		switch f := strings.Fields(line); {
		case len(f) == 0 || f[0][0] == '#':
		case len(f) == 5:
			l.all = append(l.all, Config{Brokers: strings.Split(f[0], ","), Protocol: f[1], Mechanism: f[2], User: f[3], Password: f[4]})
		default:
			return nil, fmt.Errorf("line %d is not BROKERS PROTOCOL MECHANISM USER PASSWORD", i+1)
		}
	}
	return l, nil
}

// find returns the first login that may go to all of c's brokers, in c's way.
func (l *Logins) find(c Config) (user, password string, err error) {
	for i := 0; l != nil && i < len(l.all); i++ {
		login := l.all[i]
		foreign := slices.ContainsFunc(c.Brokers, func(broker string) bool { return !slices.Contains(login.Brokers, broker) })
		if !foreign && strings.EqualFold(login.Protocol, c.Protocol) && strings.EqualFold(login.Mechanism, c.Mechanism) {
			return login.User, login.Password, nil
		}
	}
	return "", "", errors.New("no user and password are given, and " + LoginsEnv + " has none for these brokers, protocol and mechanism")
}
