package engineproc

import (
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/ebitengine/purego"
)

// childEnv, when set, turns a process into the engine. Its value is the library's path.
const childEnv = "TIDEHOUSE_RUN_ENGINE"

// init runs the engine and exits, if Start made this process. It does not wait for main, since other packages take a tenth
// of a second to initialize.
func init() {
	library := os.Getenv(childEnv)
	if library == "" {
		return
	}
	if err := runChild(library, os.Args[2:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func runChild(library string, args []string) error {
	signal.Ignore(syscall.SIGPIPE)
	// Every thread of the engine descends from this one, and so inherits its confinement.
	runtime.LockOSThread()
	if err := confine(library); err != nil {
		return fmt.Errorf("confine the engine: %w", err)
	}
	handle, err := purego.Dlopen(library, purego.RTLD_NOW|purego.RTLD_GLOBAL)
	if err != nil {
		return fmt.Errorf("load the engine: %w", err)
	}
	var (
		clickhouseLocal func(argc int32, argv **byte) uintptr
		errorOf         func(result uintptr) string
	)
	for name, f := range map[string]any{"chdb_query_cmdline": &clickhouseLocal, "chdb_result_error": &errorOf} {
		address, err := purego.Dlsym(handle, name)
		if err != nil {
			return fmt.Errorf("%s is not the engine's library: %w", library, err)
		}
		purego.RegisterFunc(f, address)
	}
	var argv []*byte
	var pins runtime.Pinner
	defer pins.Unpin()
	for _, arg := range append([]string{"clickhouse"}, args...) {
		text := &append([]byte(arg), 0)[0]
		pins.Pin(text)
		argv = append(argv, text)
	}
	if message := errorOf(clickhouseLocal(int32(len(argv)), &append(argv, nil)[0])); message != "" {
		return fmt.Errorf("%s", message)
	}
	return nil
}
