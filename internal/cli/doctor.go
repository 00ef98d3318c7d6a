package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/linux/hostcheck"
	"github.com/carrel-sandbox/carrel/internal/linux/landlock"
	"github.com/carrel-sandbox/carrel/internal/textutil"
	"github.com/carrel-sandbox/carrel/sandbox"
)

// diagnosis is the output of doctor --json. Its keys are promised.
type diagnosis struct {
	Kernel      string `json:"kernel"`
	LandlockABI int    `json:"landlock_abi"`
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
	Mend   string           `json:"mend,omitempty"`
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
		Flags:  []cli.Flag{&cli.BoolFlag{Name: "json", Usage: "print JSON", DisableDefaultText: true}},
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
	}
	for _, s := range slices.Backward(supports) {
		b := backendDiagnosis{Name: s.Backend, Weak: s.Weak, Works: s.Err == nil, Mend: s.Mend, Losses: append([]string{}, s.Losses...), Limits: []limitDiagnosis{}}
		for _, limit := range s.Limits {
			b.Limits = append(b.Limits, limitDiagnosis(limit))
		}
		if !b.Works {
			b.Cause = s.Err.Error()
		} else if d.AutoWeak = b.Name; !b.Weak {
			d.Auto = b.Name
		}
		if s.Mend == hostcheck.RightsRemedy {
			d.AppArmorProfile = hostcheck.AppArmorProfile(binary)
		}
		d.Backends = slices.Insert(d.Backends, 0, b)
	}
	return d
}

func (d diagnosis) String() string {
	var out strings.Builder
	fmt.Fprintf(&out, "%s, Landlock ABI %d\n\n", d.Kernel, d.LandlockABI)
	for _, b := range d.Backends {
		title, details := b.Name, []string{"does not work: " + b.Cause}
		if b.Weak {
			title += " (weak)"
		}
		if b.Works {
			details = []string{"works"}
			for _, loss := range b.Losses {
				details = append(details, "not held: "+loss)
			}
		} else if b.Mend != "" {
			details = append(details, "mend: "+b.Mend)
		}
		for _, detail := range details {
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
		fmt.Fprintf(&out, "\nAs root, save this as /etc/apparmor.d/carrel and run `apparmor_parser -r /etc/apparmor.d/carrel`:\n\n%s", d.AppArmorProfile)
	}
	return out.String()
}
