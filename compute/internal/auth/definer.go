package auth

import (
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Authority says whose grants a principal uses in an earlier version. In the current version it is always OwnGrants.
type Authority uint8

const (
	// OwnGrants is the reader's own.
	OwnGrants Authority = iota
	// InPlaceOfDefiner is the reader's own too, inside a past view whose definer's grants no longer count. What the reader may not see
	// must be refused rather than left out, or the view would give other rows than it did.
	InPlaceOfDefiner
	// CurrentDefiner is the grants of the definer of a view or dictionary of today, through which the reader reaches the past.
	CurrentDefiner
)

// Authority returns whose grants the principal uses.
func (p Principal) Authority() Authority { return p.authority }

// ViaCurrentDefinition returns the principal for reading an earlier version through a view or dictionary as it is defined today.
func (p Principal) ViaCurrentDefinition() Principal { return p.inDefinition(CurrentDefiner) }

// inDefinition returns the principal as it is inside a stored definition, which cannot see a session's temporary tables.
func (p Principal) inDefinition(authority Authority) Principal {
	return Principal{granted: p.granted, active: p.active, authority: authority}
}

// Behind returns the principal whose grants count for the tables that a view, a dictionary or a stand-in of a version leads to.
// That is its definer, if it has one. A definition of an earlier version lends no grants, since they may have been withdrawn with it.
func (p Principal) Behind(version *meta.Head, def *storev1.Table) (Principal, error) {
	if err := p.NeedIdentity(); err != nil {
		return Principal{}, err
	}
	name := def.View.GetDefiner()
	switch {
	case name == "":
		return p.inDefinition(p.authority), nil
	case version.Today == nil:
		return UserAt(version, name)
	case p.authority != CurrentDefiner:
		return p.inDefinition(InPlaceOfDefiner), nil
	}
	definer, err := UserAt(version, name)
	if err != nil {
		return Principal{}, err
	}
	if definer.Profile().CheckVersion(version.Version) != nil {
		return Principal{}, p.ErrPastDenied(version, def, "cannot be read, since its definer is denied that version")
	}
	return definer.inDefinition(CurrentDefiner), nil
}
