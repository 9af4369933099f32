package admission

import "time"

// loginGrace is how long a client may hold memory for headers without having logged in, while others lack it.
const loginGrace = 2 * time.Second

// LoggedIn notes that the client has, so that its headers are kept until the account is cleared.
func (a *Account) LoggedIn() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.loggedIn = true
}

// lateToLogIn reports whether the account has had memory for headers beyond loginGrace, and no login.
func (a *Account) lateToLogIn(now time.Time) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return !a.loggedIn && a.held[Headers].bytes() > 0 && now.Sub(a.listedAt) >= loginGrace
}

// dropLateLogins cuts off the clients, except one, that are late to log in. Their memory is free when it returns.
func (b *Budget) dropLateLogins(except *Account) {
	now := time.Now()
	for _, a := range b.allHolders() {
		if a != except && a.lateToLogIn(now) {
			a.cutOff()
			a.Close()
		}
	}
}
