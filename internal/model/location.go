package model

import (
	"fmt"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Origin names a part's bytes by the place where they were first stored. Repacking does not change it.
func Origin(at *storev1.Location) string {
	if origin := at.GetOrigin(); origin != "" {
		return origin
	}
	return fmt.Sprint(at.GetPack(), "@", at.GetOffset())
}
