package mount

import "slices"

// ProtectedNames returns the names that the host would later execute or obey, other than git's.
func ProtectedNames() []string { return slices.Clone(protectedNames) }

// ProtectedIn returns the canonical paths that would be protected if a folder were granted for writing.
// They include what the host's links and git settings lead to.
func ProtectedIn(folder string) ([]string, error) {
	policy, err := Resolve(Request{Rules: []Rule{{Effect: Write, Path: folder}}, Home: "/nonexistent", Workdir: folder})
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, protected := range policy.Protected() {
		paths = append(paths, protected.Path)
	}
	return paths, nil
}
