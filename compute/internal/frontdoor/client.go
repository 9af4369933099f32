package frontdoor

// Client is a user who has logged in: for one HTTP request, or for as long as a native connection lasts.
type Client struct {
	User string
	// Address is the client's host:port, and Agent what it calls itself.
	Address, Agent string
	// Connected says that its session lasts until it logs out.
	Connected bool
	// Database is the current one, if a statement names none. USE changes it.
	Database string
}
