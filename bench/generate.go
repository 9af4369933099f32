package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// generate writes a range of a workload's rows to a file in the Native format. It uses an engine of its own,
// so that no system under test does other work than the others.
func generate(ctx context.Context, lab *testcluster.Lab, w workload, from, rows int64, path string) error {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	engine, err := lab.Plain(ctx, "")
	if err != nil {
		return err
	}
	defer engine.Stop()
	for _, sql := range []string{w.create("shape"), "CREATE TABLE batch AS shape ENGINE = Memory", w.generate("batch", from, rows)} {
		if _, err := engine.Query(ctx, sql); err != nil {
			return err
		}
	}
	resp, err := engine.Open(ctx, testcluster.Request{SQL: "SELECT * FROM batch FORMAT Native"})
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(resp.Body)
		return fmt.Errorf("export the rows: %s: %s", resp.Status, text)
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := io.Copy(file, resp.Body); err != nil {
		return err
	}
	return file.Close()
}
