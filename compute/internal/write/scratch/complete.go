package scratch

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/tidehouse/tidehouse/internal/clickhouse/codec"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// checkComplete compares the files packed from a part's folder with the part's own list of them. A node's
// disk may be wiped at any moment, and a part that lost files on its way must not be committed.
func checkComplete(dir string, index *storev1.PartIndex) error {
	packed := make(map[string]uint64, len(index.Files))
	for _, f := range index.Files {
		packed[f.Name] = f.Size
	}
	for folders := []string{""}; len(folders) > 0; folders = folders[1:] {
		listed, err := readChecksums(filepath.Join(dir, folders[0], "checksums.txt"))
		if err != nil {
			return err
		}
		required := []string{"checksums.txt", "columns.txt"}
		if listed["data.cmrk3"]+listed["data.mrk3"] == 0 { // Only compact parts with the older marks do without it.
			required = append(required, "columns_substreams.txt")
		}
		for _, unlisted := range required {
			if name := path.Join(folders[0], unlisted); packed[name] == 0 {
				return fmt.Errorf("%s of a new part has vanished", name)
			}
		}
		for name, size := range listed {
			name = path.Join(folders[0], name)
			if strings.HasSuffix(name, ".proj") {
				folders = append(folders, name)
			} else if got, ok := packed[name]; !ok || got != size {
				return fmt.Errorf("%s of a new part has vanished or changed", name)
			}
		}
	}
	return nil
}

// readChecksums returns the size of each file named in a checksums.txt.
func readChecksums(file string) (map[string]uint64, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	body, ok := bytes.CutPrefix(text, []byte("checksums format version: 4\n"))
	if !ok {
		return nil, fmt.Errorf("%s has an unknown format", file)
	}
	r := bufio.NewReader(codec.Unframe(bytes.NewReader(body)))
	number := func() uint64 {
		n, e := binary.ReadUvarint(r)
		err = errors.Join(err, e)
		return n
	}
	read := func(n uint64) string {
		b := make([]byte, min(n, 1<<16))
		_, e := io.ReadFull(r, b)
		err = errors.Join(err, e)
		return string(b)
	}
	const hashBytes = 16
	sizes := map[string]uint64{}
	for n := number(); n > 0 && err == nil; n-- {
		name := read(number())
		sizes[name] = number()
		read(hashBytes)
		if number() != 0 { // Compressed: the plain size and hash follow.
			number()
			read(hashBytes)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", file, err)
	}
	return sizes, nil
}
