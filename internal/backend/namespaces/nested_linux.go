package namespaces

import "github.com/carrel-sandbox/carrel/mount"

// holdNested ends the run when a denial has had to be laid again. The new mount
// does not reach the namespaces that the command has made already.
func holdNested(relaid func(mount.Guard, error)) func(mount.Guard, error) {
	return func(g mount.Guard, err error) {
		if err == nil && !g.Protected {
			err = g.Origin.Errorf("%s was created or replaced, and with nested it cannot be denied anew; run the command again", g.Path)
		}
		relaid(g, err)
	}
}
