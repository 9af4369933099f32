package model

// ContentHashBytes is the length of the hash by which a table knows an insert that is repeated.
const ContentHashBytes = 16

// ContentFormat is the first stored format in which tables remember their inserts by content.
const ContentFormat = 2
