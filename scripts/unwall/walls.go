//go:build linux

package main

// wall is a piece of source, what stands there without it, and the test that must then fail.
type wall struct {
	name, backend, test string
	file, with, without string
}

const (
	lockdown     = "internal/linux/lockdown_linux.go"
	namespaces   = "internal/linux/namespaces_linux.go"
	privileges   = "internal/linux/privileges_linux.go"
	fork         = "internal/linux/forkexec/child/fork_linux.go"
	inNamespaces = "internal/backend/namespaces/sandbox_linux.go"
	liveGrant    = "internal/backend/namespaces/grant_linux.go"
	mainCommand  = "sandbox/maincommand.go"
	calls        = "internal/linux/mounts/calls_linux.go"
	tree         = "internal/linux/mounts/tree_linux.go"
	nest         = "internal/linux/mounts/nest_linux.go"
	private      = "internal/backend/namespaces/private_linux.go"
	cgroups      = "internal/supervisor/limits/controllers_linux.go"
	memory       = "internal/supervisor/limits/memory_linux.go"
	inner        = "TestWallsHoldAgainstInnerNamespaces"
	inRAM        = "TestLimitOnMemoryCountsEveryFolderThatIsKeptInIt"
	decide       = "filter/decide.go"
	fileCalls    = "internal/linux/files_linux.go"
	plantedLink  = "TestAPlantedLinkLeadsCpNowhereNew"
	readOnly     = "internal/linux/mounts/readonly_linux.go"
	hostsMounts  = "TestInGVisorTheHostsMountsKeepTheirWalls"
	table        = "TestTheTableOfGuaranteesIsTrue"
	nothing      = "unix.SYS_GETPID"
)

const (
	relay        = "filter/internal/inspect/relay.go"
	reply        = "filter/internal/inspect/reply.go"
	requests     = "filter/requests.go"
	onlyItsHosts = "TestASecretGoesOnlyToItsHostsOverVerifiedTLS"
	echo         = "TestAnEchoDoesNotRevealASecret"
	byEveryRoute = "TestRequestRulesHoldByEveryRoute"
	everyReading = "TestPathsPassUnchangedAndAreJudgedInEveryReading"
	noOtherName  = "TestNoOtherNameLeadsPastRequestRules"
)

const (
	gitdir      = "internal/linux/gitdir/"
	firstDraft  = "TestASandboxThatBeganBeforeTheFirstDraftCannotReachIt"
	otherName   = "TestApplyHoldsBackAGitFolderByAnotherName"
	race        = "TestAHostileLoopWinsNoRaceAgainstTheHostsGit"
	untrapped   = "TestAWriteThatIsNotTrappedFailsInAGitFolder"
	obeyed      = "TestWhatTheHostsGitObeysCannotBeWritten"
	ownSettings = "TestSettingsThatTheCommandWritesAreItsOwn"
	outOfReach  = "TestWorktreesThatTheAgentCannotSeeAreOutOfReach"
)

const (
	srtJob    = "internal/tools/srt/job.go"
	noManager = "TestAWrappedCommandReachesNoManagersFolder"
)

const (
	broker    = "internal/linux/notify/broker/"
	datagrams = "TestDatagramsReachNoSocketOfTheHosts"
	watches   = "TestOnlyWhatCanBeReadCanBeWatched"
)

var walls = []wall{
	{"the user namespace", "native", startsAtAll, namespaces, "unix.CLONE_NEWUSER | ", ""},
	{"the pid namespace", "native", startsAtAll, namespaces, " | unix.CLONE_NEWPID", ""},
	{"the mount namespace", "native", startsAtAll, namespaces, "unix.CLONE_NEWNS|", ""},
	{"the network namespace", "native", startsAtAll, namespaces, "|unix.CLONE_NEWNET", ""},
	{"the ipc namespace", "native", "TestTheUsersSharedMemoryIsOutOfReach", namespaces, "|unix.CLONE_NEWIPC", ""},
	{"the uts namespace", "native", "TestEveryNamespaceIsNew", namespaces, "|unix.CLONE_NEWUTS", ""},
	{"the cgroup namespace", "native", "TestEveryNamespaceIsNew", namespaces, "sys.Int(unix.CLONE_NEWCGROUP)", "sys.Int(0)"},
	{"room for the supervisors' threads", "native", "TestAForkLoopLeavesRoomForSupervisors",
		"internal/linux/forkexec/child/spare_linux.go", "min(limit/4, 1024)", "0"},
	{"a share of the user's allowances", "native", "TestAnAgentWithLimitsTakesOnlyItsShare",
		"internal/supervisor/limits/shares_linux.go", "allowance/4", "allowance"},
	{"a share of the descriptors", "native", "TestSandboxesOfOneProcessShareItsDescriptors",
		"filter/budget.go", "left*2/3", "left"},
	{"the seccomp filter", "native", "TestDangerousCallsAreFiltered", lockdown, "native, (*builder).filterSystemCalls", "false, (*builder).filterSystemCalls"},
	{"dropping capabilities", "native", "TestInitShowsNothing", privileges, "unix.SYS_CAPSET", nothing},
	{"the bounding set", "native", "TestEveryNamespaceIsNew", privileges, "unix.PR_CAPBSET_DROP", "unix.PR_CAPBSET_READ"},
	{"Landlock behind the mounts", "native", table, "internal/linux/landlock/landlock_linux.go", "unix.SYS_LANDLOCK_RESTRICT_SELF", nothing},
	{"Landlock on FIFOs", "native", "TestAFIFOInAReadGrantIsClosedToWriting", "internal/linux/landlock_linux.go", "landlock.ReadFile|", "landlock.ReadFile|landlock.WriteFile|"},
	{"init is non-dumpable", "native", "TestInitShowsNothing", privileges, "sys.Int(unix.PR_SET_DUMPABLE), sys.Int(0)", "sys.Int(unix.PR_SET_DUMPABLE), sys.Int(1)"},
	{"init's arguments are hidden", "native", "TestInitShowsNothing", fork, "unix.SYS_MUNMAP", nothing},
	{"a session of its own", "native", "TestABackgroundSandboxGetsNoKeys", "internal/linux/session_linux.go", "unix.SYS_SETSID", nothing},
	{"other descriptors are closed", "native", "TestOnlyListedDescriptorsCross", fork, "closeAllBut(min(requests, events), max(requests, events))", "closeRange(0, 2)"},
	{"read grants are read-only", "native", "TestReadGrantsCannotBeChanged", calls, "readOnly = writable | unix.MOUNT_ATTR_RDONLY", "readOnly = writable"},
	{"grants are nodev", "native", "TestADeviceInAGrantIsClosed", calls, "unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV", "unix.MOUNT_ATTR_NOSUID"},
	{"submounts are read-only too", "native", "TestWhatTheHostMountsLaterStaysOutside", calls, "attributes, unix.AT_RECURSIVE)", "attributes, 0)"},
	{"devices are read-only", "native", "TestTheKernelsSettingsAreOutOfReach", calls, "unix.MOUNT_ATTR_NOEXEC | unix.MOUNT_ATTR_RDONLY", "unix.MOUNT_ATTR_NOEXEC"},
	{"sources are opened through no link", "native", "TestANeighbourCannotRaceTheStart", calls, "unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS", "unix.O_PATH | unix.O_CLOEXEC"},
	{"mounts are private", "native", "TestWhatTheHostMountsLaterStaysOutside", tree, "unix.MS_PRIVATE", "unix.MS_SLAVE"},
	{"the old root is gone", "native", "TestNoPathLeadsAboveTheRoot", tree, "unix.SYS_UMOUNT2", nothing},
	{"the root is read-only", "native", "TestUngrantedWritesFail", tree, "t.restrict(t.root, readOnly, 0)", ""},
	{"pinned folders", "native", "TestADeniedFileStaysDenied", tree, "len(step.Pinned) > 0", "false"},
	{"/proc is sealed for root", "native", "TestTheKernelsSettingsAreOutOfReach", "internal/linux/hostcheck/hostcheck.go", "return true, ", "return false, "},
	{"exec: only pipes cross", "native", "TestAResidentGetsNothingFromExecOrCp", "internal/cli/exec.go", "OnlyPipes: true", "Passable: func(string) bool { return true }"},
	{"exec: a call's whole tree is killed", "native", "TestKillingACallEndsItsWholeTreeAndNothingElse", "internal/linux/pid1/marks_linux.go", "if len(killed) == 0 {", "if true {"},
	{"exec: init keeps no descriptor of bubblewrap's", "bwrap", "TestOnlyListedDescriptorsCross", "internal/backend/bwrap/init_linux.go", "err := closeInherited()", "err := error(nil)"},
	{"cp: no link of /proc is followed", "native", plantedLink, fileCalls, "unix.RESOLVE_NO_MAGICLINKS", "0"},
	{"cp: no file of /proc is opened", "native", plantedLink, fileCalls, "err == nil && isInProc(file)", "false"},
	{"cp: no link in the destination is entered", "native", plantedLink, "internal/supervisor/files/out.go", "err != nil || !info.IsDir()", "err != nil || info == nil"},
	{"denials are mounted again", "native", "TestADenialIsLaidAgain", inNamespaces, "len(s.spec.Plan.Guards) == 0", "true"},
	{"planted links are refused", "native", "TestAPlantedSymlinkGrantsNothing", "mount/resolve.go", "m.globbedLink || r.plantable(m.links) != nil", "m.globbedLink"},
	{"the environment is a list", "native", "TestTheCallersTokenIsInNoProcess", "internal/policy/environ/environ.go", `strings.HasPrefix(name, "LC_")`, "true"},
	{"git: protection by name", "bwrap", race, "sandbox/git.go", "len(folders) == 0", "len(folders) >= 0"},
	{"git: the folder is sealed", "native", untrapped, "sandbox/git.go", "spec.Plan = spec.Plan.Seal(folders)", ""},
	{"git: the folder is sealed under bwrap", "bwrap", untrapped, "sandbox/git.go", "spec.Plan = spec.Plan.Seal(folders)", ""},
	{"git: a bisection's paths", "native", "TestABisectionWorksAndLeavesTheHostNoPaths",
		gitdir + "class_linux.go", "return bisectPaths", "return data"},
	{"git: the host's files and locks", "native", "TestALockIsRemovedOnlyIfASandboxLeftIt", gitdir + "data_linux.go", " && stat.Mode&mark != 0", ""},
	{"git: alternates", "native", obeyed, gitdir + "class_linux.go", `strings.Contains(rest, "alternates")`, "false"},
	{"git: unknown names", "native", obeyed, gitdir + "broker_linux.go", "if p.kind == submoduleFolder && (op.Kind", "if (op.Kind"},
	{"git: a submodule's name", "native", "TestASubmodulesSettingsCannotPassForABranch", gitdir + "place_linux.go", " && hidesObeyedName(p.name)", " && false"},
	{"git: a new gitlink", "native", "TestTheHostsGitDoesNotEnterANewGitlink", gitdir + "index_linux.go", "e.AssumeUnchanged = true", ""},
	{"git: a shared index's name", "native", "TestASharedIndexCannotBeSwapped", "internal/workspace/git/index.go", "name != sharedIndexName(hash.Sum(nil))", "false"},
	{"git: gitlinks from before the start", "native", "TestARepositoryThatOnlyTheIndexListsIsProtected", "internal/workspace/git/split.go", "if e.Entered() {", "if false {"},
	{"git: a sparse index", "native", "TestAGitlinkCannotHideInACollapsedFolder", gitdir + "index_linux.go", "isSparse && !git", "isSparse && false && !git"},
	{"git: a valid HEAD", "native", obeyed, gitdir + "checked_linux.go", "!git.IsValidHead(string(contents))", "false"},
	{"git: absent includes and hook folders", "native", obeyed, gitdir + "place_linux.go", "if isReserved {", "if isReserved && false {"},
	{"git: objects and refs stay", "native", "TestTheRepositoryCannotBeHiddenFromTheHostsGit", gitdir + "data_linux.go", " && isEssential(p.name)", " && false"},
	{"git: the index's paths", "native", "TestAForgedIndexDoesNotReachTheHost", "internal/workspace/git/index.go", "if leavesWorktree(e.path) {", "if false {"},
	{"git: only an upstream is published", "native", ownSettings, gitdir + "config_linux.go", "git.Upstreams(changes, wanted, host)", "changes"},
	{"git: only a known remote", "native", ownSettings, "internal/workspace/git/harmless.go", "all(remote.Values, host.hasRemote)", "true"},
	{"git: each agent's own copies", "native", ownSettings, "sandbox/git.go", `p.Name + "\x00" + `, ""},
	{"git: a denied hook is not copied", "native", "TestADeniedHookOrConfigIsNotCopied", gitdir + "private_linux.go", "; !read.Allowed {", "; !read.Allowed && false {"},
	{"git: a rebase's commands", "native", "TestARebaseRunsItsCommandsOnlyInside", gitdir + "class_linux.go", `name == "rebase-merge" || `, ""},
	{"git: other worktrees", "native", outOfReach, gitdir + "place_linux.go", " && !b.hasWorktree(p.gitDir)", " && false"},
	{"git: the hidden main worktree", "native", outOfReach, gitdir + "place_linux.go", " && b.isMainWorktreeHidden(top.Path)", " && false"},
	{"git: an inner sandbox's rules", "native", "TestAnInnerSandboxKeepsItsOwnRulesForAGitFolder", gitdir + "nested_linux.go", "return writable[parentID]", `return parentID != ""`},
	{"git: no credential", "native", "TestGitRecordsWhatTheUsersWould", "internal/policy/gitconfig/gitconfig.go", "if wanted(s.name()) {", "if true {"},
	{"git: an ignore file of the agent's choosing", "native", "TestGitsIgnoreFileCannotBeAimedAtAKey", "internal/policy/gitconfig/patterns.go", "g.agentCanChange(s.file)", "false"},
	{"passed files go through a pipe", "native", "TestAPassedFileKeepsItsPermissions", mainCommand, "path != \"\" && p.Files.Write(path).Allowed", "true"},
	{"a live grant's pins", "native", "TestGrantAPath", "internal/linux/mounts/add_linux.go", "len(step.Pinned) > 0", "false"},
	{"a live grant's guard", "native", "TestGrantAPath", liveGrant, "len(a.Tree.Guards) == 0", "len(a.Tree.Guards) >= 0"},

	{"nested: the tree beneath the copy", "native", inner, nest, `c.attachOnce(copied, root, "")`, "c.Close(copied)"},
	{"nested: no cgroup namespace", "native", inner, privileges, "return seccomp.NarrowedWrites", "return seccomp.Writes"},
	{"nested: no cgroup namespace without the trap", "native", inner,
		privileges, "return seccomp.Narrowed\n", "return seccomp.Observed\n"},
	{"nested: no second listener", "native", "TestTheCommandCannotTakeTheSupervisorsPlace", privileges, "return seccomp.NarrowedObserved", "return seccomp.Observed"},
	{"nested: root's /proc", "native", "TestNestedLeavesTheKernelsSettingsClosed", nest, "c.clone(target, readOnly)", "c.clone(target, writable)"},
	{"nested: root's inner /proc", "native", "TestNestedLeavesTheKernelsSettingsClosed", nest, "c.restrict(bare, readOnly, 0)", ""},
	{"nested: a replaced denial ends the run", "native", "TestNestedEndsWhenADeniedFileIsReplaced", inNamespaces, "s.spec.Plan.Nested && !g.Protected", "false"},
	{"nested: no denial in a live grant", "native", "TestGrantAPathWithNested", liveGrant, "return !g.Protected", "return false"},
	{"nested: passed files", "native", "TestNestedCannotReopenAPassedFileForMore", mainCommand, "!likely.Can.LimitReopening(p.Plan)", "false"},

	{"overlay: the private layer", "native", "TestAnOverlayKeepsWritesFromTheHostAndFromOtherAgents", tree, "t.overlay(t.clonePath(step.Path, readOnly), t.root, t.plan)", "t.clonePath(step.Path, writable)"},
	{"overlay: the layer's size", "native", "TestAnOverlaysLayerIsBoundedAsAPrivateFolder", "internal/linux/mounts/overlay_linux.go", "bounds(plan)...", "bounds(&mount.Plan{})..."},
	{"overlay: the mounts beneath, under bwrap", "bwrap", "TestRulesBeneathAnOverlayHold", "internal/linux/mounts/overlay_linux.go", "plan.Steps[index+1:]", "plan.Steps[:0]"},

	{"limits: time", "native", "TestLimitOnTime", "internal/supervisor/limits/limiter.go", "l.sleep(limit.duration())", "false"},
	{"limits: memory by a cgroup", "native", "TestLimitOnMemoryReachesIntoInnerNamespaces", cgroups, "return l.limitMemoryOf(g, limit)", "return nil"},
	{"limits: memory by polling", "native", "TestLimitOnMemoryReachesIntoInnerNamespaces", memory, "return l.blame(limit, tooMuchMemory(limit), l.memoryByCommand), 0", "return nil, maxMemoryPause"},
	{"limits: polling counts overlays", "native", inRAM, private, " || step.Op == mount.BindOverlay", ""},
	{"limits: polling counts bubblewrap's pins", "bwrap", inRAM, private, "step.Pinned...", "step.Pinned[:0]..."},
	{"limits: polling counts inner segments", "native", "TestLimitOnMemoryReachesIntoInnerNamespaces", memory, "&& listed[file.number]", "&& listed != nil"},
	{"limits: processes by a cgroup", "native", "TestLimitOnProcesses", cgroups, "return l.limitProcessesOf(g, limit)", "return nil"},
	{"limits: processes by an rlimit", "native", "TestLimitOnProcesses", "internal/supervisor/limits/processes_linux.go", "return limit.Amount + process", "return 9*limit.Amount + process"},
	{"limits: later commands", "native", "TestLimitOnProcessesIsSharedByAllCalls", "sandbox/call.go", "s.walls.admit(c.id)", "nil"},
	{"limits: the whole of one command is killed", "native", "TestLimitOnMemoryKillsOneCallAgainAndAgain", "internal/supervisor/limits/limiter.go", "l.target.Commands.KillCommand(violation.Command)", "error(nil)"},
	{"limits: the OOM killer takes the largest command", "native", "TestLimitOnMemoryKillsTheCallThatUsesMost", "internal/supervisor/limits/commandgroups_linux.go", "len(inUse) < 2", "true"},
	{"limits: cpus", "native", "TestLimitOnCPUs", "internal/supervisor/limits/runtimes.go",
		"time.Second/length) / 1000", "time.Second/length) / 100"},
	{"limits: tmp", "native", "TestLimitOnPrivateFolders", "internal/linux/mounts/size_linux.go", "plan.PrivateSize == 0", "plan.PrivateSize >= 0"},
	{"limits: file_size", "native", "TestLimitOnFileSize", "internal/supervisor/limits/kernel_linux.go", "{ return limit.Amount }", "{ return maxAmount }"},
	{"limits: no live grant of the cgroups", "native", "TestALaterGrantCannotLiftALimit", "internal/policy/live.go", "next.checkLimitsCannotBeLifted()", "error(nil)"},

	{"the allow list", "native", "TestOnlyAllowedHostsAreReached", "filter/rule.go", "return r.matchesName(h.Name)", "return true"},
	{"the port of a rule", "native", "TestOnlyAllowedHostsAreReached", "filter/rule.go", "r.port == 0 || r.port == port", "true"},
	{"the deny list", "native", "TestDisguisedNamesAreRefusedBeforeAnyLookUp", decide, "r.denialOf(a.target); denial != nil", "r.denialOf(a.target); false"},
	{"sensitive addresses", "native", "TestANameCannotLeadToASensitiveAddress", decide, `r.objectionTo(addr, a, listedBy) != ""`, "false"},
	{"the Host check", "native", "TestTheHostHeaderMustBeAllowed", decide, "&& !opened.IsRemoteName():", "&& true:"},
	{"the SNI check", "native", "TestTheSNIMustBeAllowed", "filter/tunnel.go", `else if name != ""`, "else if false"},
	{"DNS answers only allowed names", "native", "TestDNSInside", "filter/dns.go", "!decision.Allowed", "false"},
	{"revoke ends connections", "native", "TestRevokeEndsOnlyThatHostsConnections", "filter/live.go", "server.Reset()", "_ = server"},
	{"accept", "native", "TestAgentToAgent", "filter/agents.go", "a.Port == port && ", "true || "},

	{"secrets: only their hosts", "native", "TestASecretStaysAwayFromAnotherInspectedHost", "filter/inspection.go", "firstMatch(s.hosts, t) == nil", "false"},
	{"secrets: only over TLS", "native", onlyItsHosts, relay, "r.Secrets, r.TLS != nil)", "r.Secrets, true)"},
	{"secrets: the server is verified", "native", onlyItsHosts, "filter/inspected.go", "RootCAs: g.roots()", "InsecureSkipVerify: true"},
	{"secrets: the host in ASCII", "native", "TestAServerIsAskedOnlyForTheHostThatWasJudged", "filter/internal/inspect/request.go", "!httpguts.ValidHostHeader(r.Host)", "false"},
	{"secrets: echoes in headers", "native", echo, reply, "m.hideInHeader(reply.Header)", ""},
	{"secrets: echoes in trailers", "native", echo, reply, "b.masks.hideInHeader(b.reply.Trailer)", ""},
	{"secrets: echoes in bodies", "native", echo, reply, "bodyMasker := m.bodyMasker()", "bodyMasker := masks{}.bodyMasker()"},
	{"secrets: echoes across chunks", "native", echo, "filter/internal/inspect/mask.go", "if !last {", "if false {"},
	{"secrets: echoes in wrapped base64", "native", "TestAWrappedEchoIsMasked", "filter/internal/inspect/mask.go", "m.overwriteWrapped(data)", ""},
	{"secrets: a credential in a trailer", "native", "TestRequestTrailersArrive", "filter/internal/inspect/trailer.go", " && !isJudged", " && (!isJudged || true)"},
	{"secrets: signatures only over TLS", "native", "TestAWSRequestsAreSignedAgain", relay, "len(r.Secrets) > 0 && r.TLS != nil", "len(r.Secrets) > 0"},
	{"no password in the log", "native", "TestALoginInAURLIsServedAndNeverLogged", "filter/decision.go", "text = withoutPassword(text)", ""},
	{"secrets: echoes in WebSockets", "native", echo, reply, "m.frameMasker()", "masks{}.frameMasker()"},
	{"secrets: echoes in interim replies", "native", echo, relay, ".Got1xxResponse = nil", ".GotConn = nil"},
	{"secrets: echoes in errors", "native", echo, relay, `"%s gave no valid answer", r.Server`, `"%s gave no valid answer: %w", r.Server, err`},
	{"secrets: exclusive", "native", "TestExclusiveRefusesOtherCredentials", requests, `place != ""`, "false"},
	{"secrets: other variables", "native", "TestNoVariableOrProcessHoldsASecret", "internal/policy/secrets/mask.go", "strings.ReplaceAll(text, value, placeholder)", "text"},
	{"secrets: the file is denied", "native", "TestASecretsFileIsHiddenBeneathAGrant", "internal/policy/files.go", "r.policy.secrets.Denials(needed)", "r.policy.secrets.Denials(needed)[:0]"},
	{"secrets: a link in a live grant", "native", "TestALiveGrantCannotHandOverTheLinkToASecret", "internal/policy/live.go", "p.secrets.Locate(files)", "p.secrets.Locate(p.Files)"},
	{"secrets: a shared source", "native", "TestSecretsThatShareASourceHideEachOther", "internal/policy/secrets/mask.go", `byValue[value] == "" || `, ""},

	{"requests: the list", "native", byEveryRoute, requests, "listed.Covers(request)", "true"},
	{"requests: denials", "native", byEveryRoute, requests, "denial.Touches(request)", "false"},
	{"requests: method overrides", "native", byEveryRoute, "filter/internal/inspect/request.go", "append(seen.overrides(), r.Method)", "[]string{r.Method}"},
	{"requests: dot segments", "native", everyReading, "filter/internal/inspect/pattern.go", "as.hasDotSegment() || !doublestar", "!doublestar"},
	{"requests: every reading", "native", everyReading, "filter/internal/inspect/path.go", "range quirks() {", "range quirks()[:0] {"},
	{"requests: one framing", "native", "TestAmbiguousFramingIsRefused", "filter/internal/http1/body.go", "len(codings)+len(lengths) > 1", "false"},
	{"requests: the body of a GET", "native", "TestTheBodyOfAGetIsNotTakenForARequest", relay, "p.Out.Close = ", "_ = "},
	{"requests: the connection's host", "native", noOtherName, requests, "!t.IsSpelled(request.Host)", "false"},
	{"requests: a claim on another connection", "native", noOtherName, "filter/tunnel.go", "; restricted != nil", "; false"},
	{"requests: the host's address", "native", noOtherName, "filter/bypass.go", "bypassed != nil", "false"},
	{"requests: HTTP/2 connections", "native", "TestOnlySoManyInspectedConnectionsSpeakHTTP2", "filter/inspected.go", "if !mayUseHTTP2 {", "if false {"},

	{"push: the branch", "native", "TestPushesGoOnlyToListedBranches", "filter/push.go", "matchesRef(fullRef(pattern.Value), command.Ref)", "true"},
	{"push: no deletion", "native", "TestPushesGoOnlyToListedBranches", "filter/push.go", "if command.Deletes {", "if false {"},
	{"push: the repository", "native", "TestPushesGoOnlyToListedBranches", "filter/push.go", "return matched && p.host", "return (matched || true) && p.host"},
	{"push: other spellings", "native", "TestAPushIsJudgedHoweverItIsSent", "filter/internal/inspect/git.go", "r.mentionsReceivePack() || r.mayWriteRefFile()", "false"},
	{"push: options that merge", "native", "TestPushesGoOnlyToListedBranches", "filter/push.go", `d.Allowed && merging != ""`, "false"},
	{"push: other ports", "native", "TestOnlyHTTPReachesAHostWithPushRules", "filter/push.go", "host.port = 0", ""},
	{"ask: the wait", "native", "TestNoAnswerIsARefusalAndNoNameIsLookedUp", decide, "mustAsk && a.kind == Connect", "false"},
	{"ask: the bound on questions", "native", "TestAFloodOfNamesIsBounded", "filter/ask.go", "len(all.open) >= maxQuestions", "false"},
	{"the log: not reopened where the agent writes", "native", "TestALogInAWritableFolderIsNotReopened", "sandbox/events.go", "p.Files.BeneathWriteGrant(filepath.Dir(p.Log))", "filepath.Dir(p.Log) == \"\""},

	{"draft: the store is hidden", "native", "TestNoSandboxCanReadAnothersDraft", "mount/draft.go", "range d.Stores {", "range d.Stores[:0] {"},
	{"draft: the store is made to be hidden", "native", firstDraft, "sandbox/draftstore.go", "!b.Can.Mount", "true"},
	{"draft: none is made within reach", "landlock", firstDraft, "internal/workspace/draft/reach.go", "isMarked(folder, s)", "false"},
	{"draft: no write grant above any", "landlock", firstDraft, "sandbox/draftstore.go", "!draft.Store(store.Path).IsEmpty()", "false"},
	{"control: the peer's uid", "native", "TestTheControlSocketIsOneUsers", "internal/supervisor/control/protocol.go", "uid != os.Geteuid()", "uid < 0 && os.Geteuid() < 0"},
	{"cp: planted links on the host", "native", "TestCpFollowsNoLinkThatTheSandboxCouldHavePlanted", "internal/supervisor/files/host.go", "c.Outside(absolute)", "filepath.EvalSymlinks(absolute)"},
	{"draft: write grants within", "native", "TestAWriteGrantInADraftIsPartOfIt", "mount/draft.go", "fsutil.Within(m.path, draft.path)", "m.path == draft.path"},
	{"draft: denied paths are absent", "native", "TestDeniedPathsAreAbsentInADraftAndNeverApplied", "internal/workspace/draft/mask.go", "range d.rules.Hidden {", "range d.rules.Hidden[:0] {"},
	{"draft: one run at a time", "native", "TestCheckpointsRollbackAndFork", "internal/workspace/draft/lock.go", "return errors.Is(err, unix.EWOULDBLOCK)", "return false"},
	{"draft: the size", "native", "TestADraftIsHeldToItsLimit", "internal/workspace/draft/use.go", "state.Size > u.limit", "false"},
	{"apply: denied paths", "native", "TestDeniedPathsAreAbsentInADraftAndNeverApplied", "internal/workspace/draft/scan.go", "s.denials.covers(e.path, e.draft.Kind == tree.Link)", "false"},
	{"apply: protected names", "native", "TestApplyHoldsBackProtectedNames", "internal/workspace/draft/plan.go", "case it.protected && !options.Protected:", "case false:"},
	{"apply: git folders", "native", "TestCommitsOfADraftArriveAsABranch", "internal/workspace/draft/scan.go", "case isGitName(e.name):", "case false:"},
	{"apply: a new HEAD", "native", otherName, "internal/workspace/draft/review.go", " || r.isHead(it)", ""},
	{"apply: a git folder by another name", "native", otherName, "internal/workspace/draft/rules.go", " || p.gitFolders.covers(path)", ""},
	{"apply: setuid", "native", "TestApplyTakesAHostileTreeSafely", "internal/workspace/draft/apply.go", "os.FileMode(it.result.Mode)", "os.FileMode(it.result.Mode) | os.ModeSetuid"},
	{"apply: the reviewed state", "native", "TestApplyCanBeHeldToTheReviewedState", "internal/workspace/draft/apply.go", "options.Expect != r.State", "false"},
	{"srt: reading the managers' folder", "native", noManager, srtJob, "DenyRead, folders)", "DenyRead, []profiles.Path{}...)"},
	{"srt: writing the managers' folder", "native-weak", noManager, srtJob, "DenyWrite, folders)", "DenyWrite, []profiles.Path{}...)"},

	{"toolchains: Homebrew's links", "native", "TestAHomebrewProgramFindsItsLibraryAndNoMore", "mount/homebrew.go", "found.path == part ||", "true ||"},
	{"managed settings: locked lists", "native", "TestManagedSettingsOutrankAProjects", "internal/tools/srt/managed.go", "return isSet && !lock.isOff()", "return isSet && lock.isOff()"},
	{"init: a link in the agent's home", "native", "TestInitGivesMavenItsMirror", "internal/tools/scaffold/home.go", "replaceFile(path, d.HomeFiles[name])", "os.WriteFile(path, []byte(d.HomeFiles[name]), 0o600)"},

	{"bwrap: mounts are private", "bwrap", "TestWhatTheHostMountsLaterStaysOutside", "internal/backend/bwrap/finish_linux.go", ".Isolate()", ""},
	{"bwrap: the pid 1 is carrel's", "bwrap", "TestInitShowsNothing", "internal/backend/bwrap/init_linux.go", "range os.Args {", "range os.Args[:0] {"},
	{"bwrap: a planted program", "bwrap", "TestAPlantedBubblewrapIsNotRun", "mount/policy.go", "err == nil && !p.BeneathWriteGrant(canonical)", `err == nil && canonical != ""`},

	{"landlock: the ruleset", "landlock", table, lockdown, "!namespaces, (*builder).enforceRuleset", "false, (*builder).enforceRuleset"},
	{"landlock: the filter", "landlock", "TestTheUsersSharedMemoryIsOutOfReach", privileges, "seccomp.Shared", "seccomp.Namespaces"},
	{"gVisor: device files, and signals to init", "gVisor", "TestInGVisorFilesAreWalled", lockdown, "l.Host.GVisor, (*builder).filterForGVisor", "false, (*builder).filterForGVisor"},
	{"gVisor: mounts in a read grant", "gVisor", hostsMounts, readOnly, "range s.host.beneath(at)", "range s.host[:0]"},
	{"gVisor: a read-only tmpfs or volume", "gVisor", "TestInGVisorReadOnlyHoldsOnEveryFileSystem", readOnly, "case in.obeysReadOnly:", "case true:"},
	{"gVisor: other programs' terminals", "gVisor", "TestInGVisorASandboxStays", "internal/linux/mounts/kernel_linux.go", `"newinstance", "", `, ""},
	{"landlock: metadata", "landlock", "TestMetadataOutsideTheGrantsCannotBeChanged", "internal/backend/landlock/sandbox_linux.go", "s.spec.Paths.BeneathWriteGrant(path)", "true"},
	{"landlock: whose port it is", "landlock", table, broker + "tcp_linux.go", "if !isOwn {", "if !isOwn && false {"},
	{"landlock: abstract names", "landlock", "TestNoSandboxReachesTheControlPath", broker + "unix_linux.go", `"\x00" + b.Run + "/"`, `"\x00"`},
	{"landlock: whose port it is, over IPv6", "landlock", "TestTheHostsPortsAreClosedOverIPv6", broker + "tcp_linux.go", "if !isOwn {", "if !isOwn && false {"},
	{"landlock: a port's next owner", "landlock", "TestAWaitingConnectionDoesNotReachThePortsNextOwner", broker + "handshake_linux.go",
		"servers[each.asked] != each.actual", "false"},
	{"landlock: no real UDP socket", "landlock", datagrams, broker + "socket_linux.go", "return b.datagrams.socket(c, family)", "return notify.ErrContinue"},
	{"landlock: no real datagram pair", "landlock", datagrams, broker + "unix_linux.go", "unix.AF_UNIX, unix.SOCK_SEQPACKET|", "unix.AF_UNIX, unix.SOCK_DGRAM|"},
	{"landlock: the host's datagram sockets", "landlock", datagrams, broker + "unixgram_linux.go", " && b.Reachable(path)", ""},
	{"landlock: names in /dev/shm", "landlock", "TestSharedMemoryWorksAndIsTheSandboxsOwn", broker + "shared_linux.go",
		`b.SharedMemory+"/"+name`, `"/dev/shm/"+name`},
	{"landlock: links in /dev/shm", "landlock", "TestALinkInPlaceOfSharedMemoryLeadsNowhere", broker + "shared_linux.go",
		"added = unix.O_NOFOLLOW | ", "added = "},
	{"landlock: whose terminal it is", "landlock", "TestNewTerminalsWorkAndOthersStayClosed", broker + "terminal_linux.go",
		"isThere && isAlive && own == wanted {\n\t\t\treturn reopen(c, node,", "isThere && isAlive && own[0] == wanted[0] {\n\t\t\treturn reopen(c, file,"},
	{"landlock: watches", "landlock", watches, broker + "watch_linux.go", "if !b.Readable(", "if false && !b.Readable("},
	{"landlock: watches lend no capability", "landlock", watches, broker + "broker_linux.go", "withoutCapabilities(b.addWatch)", "b.addWatch"},
	{"landlock: whose process it is", "landlock", "TestAProcessCanRescheduleItselfByItsID", broker + "process_linux.go", "target == c.Thread()", "target > 0"},
	{"landlock: the sweep", "landlock", "TestNothingOutlivesCarrel", "internal/linux/forkexec/child/sweep_linux.go", "self.kept[ChildList] >= 0", "self.kept[ChildList] < -1"},
}
