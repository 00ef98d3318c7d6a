package cli

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/gvisor"
	"github.com/carrel-sandbox/carrel/internal/linux/hostcheck"
	"github.com/carrel-sandbox/carrel/internal/linux/landlock"
	"github.com/carrel-sandbox/carrel/internal/textutil"
	"github.com/carrel-sandbox/carrel/sandbox"
)

// diagnosis is the output of doctor --json. Its keys are promised.
type diagnosis struct {
	Kernel      string `json:"kernel"`
	LandlockABI int    `json:"landlock_abi"`
	GVisor      bool   `json:"gvisor"`
	// Auto and AutoWeak name the backend that a run would get without and with weak, if any.
	Auto            string             `json:"auto"`
	AutoWeak        string             `json:"auto_weak"`
	Backends        []backendDiagnosis `json:"backends"`
	AppArmorProfile string             `json:"apparmor_profile,omitempty"`
}

type backendDiagnosis struct {
	Name   string           `json:"name"`
	Weak   bool             `json:"weak"`
	Works  bool             `json:"works"`
	Cause  string           `json:"cause,omitempty"`
	Remedy string           `json:"mend,omitempty"`
	Losses []string         `json:"losses"`
	Limits []limitDiagnosis `json:"limits"`
}

type limitDiagnosis struct {
	Key string `json:"key"`
	// Mechanism is empty if the limit is refused.
	Mechanism string `json:"mechanism"`
	Detail    string `json:"detail"`
}

func (l limitDiagnosis) String() string {
	if l.Mechanism == "" {
		return fmt.Sprintf("limits.%s is refused: %s", l.Key, l.Detail)
	}
	return fmt.Sprintf("limits.%s by %s: %s", l.Key, l.Mechanism, l.Detail)
}

func doctorCommand() *cli.Command {
	return &cli.Command{
		Name:   "doctor",
		Usage:  "try each backend, and say what this host enforces",
		Flags:  []cli.Flag{boolFlag("json", "print JSON")},
		Action: doctor,
	}
}

func doctor(c *cli.Context) error {
	binary, err := os.Executable()
	if err != nil {
		return err
	}
	d := diagnose(binary, sandbox.Probe(c.Context, binary, "--version"))
	if c.Bool("json") {
		err = printJSON(d)
	} else {
		_, err = fmt.Print(d)
	}
	if err == nil && d.AutoWeak == "" {
		return exitStatus(1)
	}
	return err
}

func diagnose(binary string, supports []sandbox.Support) diagnosis {
	var system unix.Utsname
	_ = unix.Uname(&system) // it cannot fail
	d := diagnosis{
		Kernel:      unix.ByteSliceToString(system.Sysname[:]) + " " + unix.ByteSliceToString(system.Release[:]),
		LandlockABI: int(landlock.Version()),
		GVisor:      gvisor.IsKernel(),
	}
	for _, support := range supports {
		d.Backends = append(d.Backends, diagnoseBackend(support))
		// They come best first.
		if support.Err == nil {
			d.AutoWeak = cmp.Or(d.AutoWeak, support.Backend)
		}
		if support.Err == nil && !support.Weak {
			d.Auto = cmp.Or(d.Auto, support.Backend)
		}
		if support.Mend == hostcheck.RightsRemedy {
			d.AppArmorProfile = hostcheck.AppArmorProfile(binary)
		}
	}
	return d
}

func diagnoseBackend(support sandbox.Support) backendDiagnosis {
	b := backendDiagnosis{
		Name:   support.Backend,
		Weak:   support.Weak,
		Works:  support.Err == nil,
		Remedy: support.Mend,
		// Empty lists, so that the JSON has no null.
		Losses: append([]string{}, support.Losses...),
		Limits: []limitDiagnosis{},
	}
	if support.Err != nil {
		b.Cause = support.Err.Error()
	}
	for _, limit := range support.Limits {
		b.Limits = append(b.Limits, limitDiagnosis(limit))
	}
	return b
}

// details returns the lines that doctor prints about a backend.
func (b backendDiagnosis) details() []string {
	if !b.Works {
		lines := []string{"does not work: " + b.Cause}
		if b.Remedy != "" {
			lines = append(lines, "remedy: "+b.Remedy)
		}
		return lines
	}
	lines := []string{"works"}
	for _, loss := range b.Losses {
		lines = append(lines, "not enforced: "+loss)
	}
	return lines
}

func (d diagnosis) String() string {
	var out strings.Builder
	kernel := d.Kernel
	if d.GVisor {
		kernel = "gVisor, as " + kernel
	}
	fmt.Fprintf(&out, "%s, Landlock ABI %d\n\n", kernel, d.LandlockABI)
	for _, b := range d.Backends {
		title := b.Name
		if b.Weak {
			title += " (weak)"
		}
		for _, detail := range b.details() {
			fmt.Fprintf(&out, "%-16s %s\n", title, textutil.Escape(detail))
			title = ""
		}
	}
	switch {
	case d.Auto != "":
		fmt.Fprintf(&out, "\ncarrel run uses %s here.\n", d.Auto)
	case d.AutoWeak != "":
		fmt.Fprintf(&out, "\ncarrel run refuses here. With --weak it uses %s.\n", d.AutoWeak)
	default:
		out.WriteString("\ncarrel run refuses here.\n")
	}
	// The JSON has them for every backend.
	if i := slices.IndexFunc(d.Backends, func(b backendDiagnosis) bool { return b.Works }); i >= 0 {
		for _, limit := range d.Backends[i].Limits {
			fmt.Fprintf(&out, "  %s\n", textutil.Escape(limit.String()))
		}
	}
	if d.AppArmorProfile != "" {
		const file = "/etc/apparmor.d/carrel"
		fmt.Fprintf(&out, "\nAs root, save this as %s and run `apparmor_parser -r %[1]s`:\n\n", file)
		out.WriteString(d.AppArmorProfile)
	}
	return out.String()
}
