package limits

import "testing"

func TestLocate(t *testing.T) {
	const (
		modern = "30 24 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
		paired = "31 24 0:27 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n" +
			"32 24 0:28 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
		container = "33 24 0:29 /docker/abc /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n"
		elsewhere = "34 24 0:26 / /mnt/cgroup rw - cgroup2 none rw\n"
	)
	for _, c := range []struct {
		mounts, memberships, controller string
		want                            folder
	}{
		{modern, "0::/\n", unified, "/sys/fs/cgroup"},
		{modern, "1:name=systemd:/x\n0::/user.slice/a:b\n", unified, "/sys/fs/cgroup/user.slice/a:b"},
		{modern, "0::/../other\n", unified, ""},
		{modern, "0::/\n", "memory", ""},
		{paired, "3:cpuset:/a\n2:cpu,cpuacct:/b\n", "cpu", "/sys/fs/cgroup/cpu,cpuacct/b"},
		{container, "4:memory:/docker/abc/job\n", "memory", "/sys/fs/cgroup/memory/job"},
		{container, "4:memory:/docker/other\n", "memory", ""},
		{elsewhere, "0::/\n", unified, ""},
	} {
		if got := locate(c.mounts, c.memberships, c.controller); got != c.want {
			t.Errorf("%q in %q: got %q, want %q", c.controller, c.memberships, got, c.want)
		}
	}
}
