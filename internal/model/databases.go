package model

// SystemDatabase holds the engine's own tables of functions and the like, and those made from the catalog.
const SystemDatabase = "system"

// IsInformationSchema reports whether a database is one of the two that hold the standard's views of SystemDatabase.
func IsInformationSchema(database string) bool {
	return database == "information_schema" || database == "INFORMATION_SCHEMA"
}
