package harness

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// Check fails the test at once if there is an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal marks the test as failed if got and want differ. what names them in the message.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got: %.1000s\nwant: %.1000s", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

// Contains marks the test as failed for each part that the text lacks.
func Contains(t testing.TB, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%s lacks %q:\n%.2000s", what, part, text)
		}
	}
}

// Eventually repeats a condition until it returns nil, and fails the test if that takes far too long.
func Eventually(t testing.TB, condition func(context.Context) error) {
	t.Helper()
	Check(t, testcluster.Await(t.Context(), condition))
}

// Seed returns a number for the test's generated data, and prints it.
func Seed(t testing.TB) uint64 {
	t.Helper()
	n, err := strconv.ParseUint(os.Getenv("TIDEHOUSE_SEED"), 10, 32)
	if err != nil {
		n = uint64(rand.Uint32())
	}
	t.Logf("TIDEHOUSE_SEED=%d", n)
	return n
}

// SkipUnlessLong skips a test that only `make test-long` runs.
func SkipUnlessLong(t *testing.T) {
	if !longTestsWanted() {
		t.Skip("set TIDEHOUSE_LONG=1, or run `make test-long`")
	}
}

// CountEach returns how often each value occurs.
func CountEach(values []string) map[string]int {
	counts := map[string]int{}
	for _, v := range values {
		counts[v]++
	}
	return counts
}

// SortedLines returns a text with its lines in order.
func SortedLines(text string) string { return strings.Join(slices.Sorted(strings.Lines(text)), "") }

// WantFailure checks that a command gave up by itself, and said why.
func WantFailure(t testing.TB, output string, err error, words ...string) {
	t.Helper()
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 1 {
		t.Fatalf("want exit status 1, got %v:\n%s", err, output)
	}
	Contains(t, "the output", output, words...)
}
