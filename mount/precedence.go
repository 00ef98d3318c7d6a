package mount

// precedence is what denials that are Final, or that Yield, leave in force
// beneath their paths. Unlike access, it carries on into a private folder,
// where a grant can bring the host's files back.
type precedence struct {
	// sealedBy closes writing to every grant, and closedBy reading too.
	sealedBy, closedBy *Rule
	// screenedBy closes reading to the grants that give way.
	screenedBy *Rule
}

func (r *Rule) givesWay() bool { return r.builtIn || r.Yields }

// lifted reports whether the denial of reading at n yields to the grant there.
// A grant of writing does not bring a single file back.
func (n *node) lifted() bool {
	return n.denyRead != nil && n.denyRead.Yields && n.read != nil && !n.read.givesWay() &&
		(n.kind == folder || n.read.Effect != Write)
}

// step returns the precedence beneath n, and whether n's grant holds.
func (p precedence) step(n *node) (_ precedence, granted bool) {
	if n.denyWrite != nil && n.denyWrite.Final {
		p.sealedBy = n.denyWrite
	}
	if n.denyRead != nil && n.denyRead.Final {
		p.closedBy = n.denyRead
	}
	switch {
	case n.read != nil && n.read.ownCopy:
		return precedence{}, true
	case n.denyRead != nil && !n.lifted():
		if n.denyRead.Yields {
			p.screenedBy = n.denyRead
		}
		return p, false
	case n.read == nil || p.closedBy != nil:
		return p, false
	case n.read.givesWay():
		return p, p.screenedBy == nil
	}
	p.screenedBy = nil
	return p, true
}

// firmer returns the one of two denials of a path that grants can do less against.
func firmer(first, second *Rule) *Rule {
	if first == nil || second.Final && !first.Final || first.Yields && !second.Yields && !second.builtIn {
		return second
	}
	return first
}
