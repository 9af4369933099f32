block 'openssl req' ' &' '' # A reader waits for the cluster before typing the next line.
[ "$(tidehouse sql --tls-ca cert.pem 'SELECT 1')" = 1 ] || fail 'no answer over TLS'
export TIDEHOUSE_TLS_CA=cert.pem
block 'tidehouse secrets'
[ "$(wc -c < tidehouse.key)" = 65 ] || fail 'no key was printed'
