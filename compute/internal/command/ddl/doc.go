// Package ddl handles the statements that create, alter, rename and drop definitions: of tables, views, dictionaries, databases,
// functions and snapshots.
//
// Each handler decides in a function named plan…, from the statement, its principal and a version of the catalog alone. Where only the
// engine can judge a definition, a dry run follows. The handler then commits one edit, which metad refuses if what the plan rested on
// has changed.
package ddl
