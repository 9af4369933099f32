// Package auth is users, roles and what they may do. It does no I/O.
//
// Every statement runs for a Principal, whose zero value is refused everything. Principal.AuthorizeRead decides on every read of a
// table, and Principal.Need on anything else. A Profile has the constraints on a user's settings. Accounts.Change applies the
// statements that define users, roles and grants.
package auth
