package engine

import (
	"encoding/binary"
	"fmt"
	"math/bits"
)

// CacheKey returns the name that every engine's cache has for an S3 object. That is the engine's sipHash128:
// SipHash-2-4 with a key of zero, whose last state is folded to two words instead of one. No library gives that state.
func CacheKey(object string) string {
	v0, v1, v2, v3 := uint64(0x736f6d6570736575), uint64(0x646f72616e646f6d), uint64(0x6c7967656e657261), uint64(0x7465646279746573)
	mix := func(rounds int) {
		for range rounds {
			v0, v2 = v0+v1, v2+v3
			v1, v3 = bits.RotateLeft64(v1, 13)^v0, bits.RotateLeft64(v3, 16)^v2
			v0, v2 = bits.RotateLeft64(v0, 32)+v3, v2+v1
			v1, v3 = bits.RotateLeft64(v1, 17)^v2, bits.RotateLeft64(v3, 21)^v0
			v2 = bits.RotateLeft64(v2, 32)
		}
	}
	padded := make([]byte, len(object)/8*8+8)
	copy(padded, object)
	padded[len(padded)-1] = byte(len(object))
	for ; len(padded) > 0; padded = padded[8:] {
		word := binary.LittleEndian.Uint64(padded)
		v3 ^= word
		mix(2)
		v0 ^= word
	}
	v2 ^= 0xff
	mix(4)
	return fmt.Sprintf("%016x%016x", v2^v3, v0^v1)
}
