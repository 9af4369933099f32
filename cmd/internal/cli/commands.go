package cli

import "slices"

// command is one that help lists and the shell completes.
type command struct {
	name, operands string
	// heading begins a part of the list.
	heading string
	summary string
	// examples follow "tidehouse NAME ".
	examples []string
	// words are what its first operand may be, if only those.
	words []string
	run   Service
}

func (a App) commands() []command {
	return []command{
		{
			heading: "Start", name: "up", run: untilSignal(a.up),
			summary:  "Run a local cluster and its web console, until Ctrl-C",
			examples: []string{"--sample", "--nodes 3 --kafka 127.0.0.1:9092"},
		},
		{
			name: "sql", operands: "[QUERY]", run: a.sql,
			summary:  "Run one statement, those of standard input, or a prompt",
			examples: []string{"'SELECT count() FROM events'", "'INSERT INTO t FORMAT CSV' < rows.csv", "< script.sql"},
		},
		{
			heading: "Move data", name: "load", operands: "FILE...", run: untilSignal(a.load), // It has a table of its own to drop.
			summary:  "Load CSV, TSV, JSON or Parquet into a new or existing table",
			examples: []string{"weather.csv --table weather"},
		},
		{
			name: "kafka", operands: "add", words: []string{"add"}, run: untilSignal(a.kafka),
			summary:  "Print or run the statements that ingest a Kafka topic",
			examples: []string{"add --brokers 127.0.0.1:9092 --topic visits --apply"},
		},
		{
			name: "import", operands: "FOLDER...", run: untilSignal(a.importParts), // Like export, it has an engine's folder to remove.
			summary:  "Bring in a ClickHouse table's parts, from a folder for each shard",
			examples: []string{"--table shop.orders --schema orders.sql shard1/ shard2/"},
		},
		{
			name: "export", operands: "FOLDER", run: untilSignal(a.exportParts),
			summary:  "Write a table as parts that a ClickHouse server attaches",
			examples: []string{"--table shop.orders out/"},
		},
		{heading: "Operate", name: "status", run: a.status, summary: "List the compute nodes and metads"},
		{name: "doctor", run: a.doctor, summary: "Name what is wrong, and what to do about it"},
		{
			name: "scale", operands: "N", run: a.scale,
			summary:  "Start or stop nodes until N are ready",
			examples: []string{"4", "--group dashboards --read-only 2"},
		},
		{name: "drain", operands: "NODE", run: a.drain, summary: "Move a node's buckets away and let it leave", examples: []string{"node-2"}},
		{name: "fsck", run: a.fsck, summary: "Check the catalog against the bucket"},
		{
			name: "backup", run: a.backup,
			summary:  "Copy a version to another bucket or prefix, or list the copies",
			examples: []string{"--to s3://tidehouse/backups", "--to s3://tidehouse/backups --list"},
		},
		{
			name: "restore", run: a.restore,
			summary:  "Bring tables back from a backup",
			examples: []string{"--from s3://tidehouse/backups --table default.events --as default.old_events"},
		},
		{
			name: "secrets", run: a.secrets,
			summary:  "Tell how stored secrets are encrypted, and name those to give again",
			examples: []string{"--print-key > tidehouse.key"},
		},
		{name: "upgrade", operands: "[FORMAT]", run: a.upgrade, summary: "Write a newer stored format, for good, once all members read it"},
		{
			heading: "About", name: "completion", operands: "SHELL", words: shells(), run: a.completion,
			summary:  "Print a script that completes commands in bash, fish or zsh",
			examples: []string{"bash >> ~/.bashrc", "fish > ~/.config/fish/completions/tidehouse.fish", "zsh >> ~/.zshrc"},
		},
		{name: "version", run: a.version, summary: "Print the versions of this build, its engine and its stored format"},
		{name: "help", operands: "[COMMAND]", run: a.help, summary: "Print this list, or a command's flags and examples"},
	}
}

func (a App) command(name string) (command, bool) {
	all := a.commands()
	i := slices.IndexFunc(all, func(c command) bool { return c.name == name })
	if i < 0 {
		return command{}, false
	}
	return all[i], true
}

func (a App) commandNames() (names []string) {
	for _, c := range a.commands() {
		names = append(names, c.name)
	}
	return names
}
