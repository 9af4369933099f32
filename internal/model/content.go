package model

// ContentHashBytes is the length of the hash by which a table knows an insert that is repeated.
const ContentHashBytes = 16
