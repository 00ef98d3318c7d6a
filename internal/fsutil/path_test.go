package fsutil

import "testing"

func TestWithinAndBeneath(t *testing.T) {
	for _, c := range []struct {
		path, folder    string
		within, beneath bool
	}{
		{"/a/b", "/a", true, true},
		{"/a", "/a", true, false},
		{"/ab", "/a", false, false},
		{"/a", "/a/b", false, false},
		{"/a", "/", true, true},
		{"/", "/", true, false},
		{"pipe:[7]", "/", false, false},
	} {
		within := Within(c.path, c.folder)
		beneath := Beneath(c.path, c.folder)
		if within != c.within || beneath != c.beneath {
			t.Errorf("%s in %s: within is %v and beneath is %v", c.path, c.folder, within, beneath)
		}
	}
}
