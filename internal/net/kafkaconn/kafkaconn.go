// Package kafkaconn says how to reach Kafka's brokers.
package kafkaconn

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/tidehouse/tidehouse/internal/storage/credential"
)

// Config has librdkafka's words for protocols and mechanisms, in any case.
type Config struct {
	Brokers []string
	// Protocol is plaintext if empty. CA is the text of a certificate to trust in place of the system's.
	Protocol, Mechanism, User, Password, CA string
}

// Options returns a client's options, with SASL and no login of its own that of CurrentLogins. No error repeats the password.
func (c Config) Options() ([]kgo.Opt, error) {
	options := []kgo.Opt{kgo.SeedBrokers(c.Brokers...), kgo.ClientID("tidehouse"), kgo.DisableClientMetrics()}
	transport, sasl := strings.CutPrefix(strings.ToLower(cmp.Or(c.Protocol, "plaintext")), "sasl_")
	switch {
	case len(c.Brokers) == 0:
		return nil, errors.New("no broker is named")
	case c.Password == credential.Placeholder:
		return nil, errors.New("the password must be given in place of " + credential.Placeholder)
	case transport == "ssl":
		config := &tls.Config{MinVersion: tls.VersionTLS12}
		if c.CA != "" {
			if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM([]byte(c.CA)) {
				return nil, errors.New("the CA is not a certificate in PEM")
			}
		}
		options = append(options, kgo.DialTLSConfig(config))
	case transport != "plaintext":
		return nil, fmt.Errorf("the security protocol is %q, not plaintext, ssl, sasl_plaintext or sasl_ssl", c.Protocol)
	case c.CA != "":
		return nil, errors.New("a CA needs the security protocol ssl or sasl_ssl")
	}
	if sasl && c.User+c.Password == "" {
		logins, err := CurrentLogins()
		if err == nil {
			c.User, c.Password, err = logins.find(c)
		}
		if err != nil {
			return nil, err
		}
	}
	switch mechanism := strings.ToUpper(c.Mechanism); {
	case !sasl && mechanism+c.User+c.Password != "":
		return nil, errors.New("a SASL login needs the security protocol sasl_plaintext or sasl_ssl")
	case !sasl:
	case mechanism == "PLAIN":
		options = append(options, kgo.SASL(plain.Auth{User: c.User, Pass: c.Password}.AsMechanism()))
	case mechanism == "SCRAM-SHA-256":
		options = append(options, kgo.SASL(scram.Auth{User: c.User, Pass: c.Password}.AsSha256Mechanism()))
	case mechanism == "SCRAM-SHA-512":
		options = append(options, kgo.SASL(scram.Auth{User: c.User, Pass: c.Password}.AsSha512Mechanism()))
	default:
		return nil, fmt.Errorf("the SASL mechanism is %q, not PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512", c.Mechanism)
	}
	return options, nil
}
