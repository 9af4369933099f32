package model

// LastCommitted is in the error of a ROLLBACK that comes after its session's COMMIT. Clients look for it.
const LastCommitted = "The session's last transaction was committed"

// MaxTransactionWrites is how many of a transaction's statements may write.
const MaxTransactionWrites = 1000
