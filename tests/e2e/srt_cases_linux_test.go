package e2e

import (
	"slices"
)

func srtCases() []srtCase {
	return slices.Concat(srtCommandLine, srtReads, srtWrites, srtHosts, srtInspection)
}

const (
	writeHere = `"allowWrite": ["."]`
	// withControl runs the script with a control channel, to which its "send LINE" goes.
	withControl = `mkfifo ../control; exec 4<>../control; srt -s ../settings.json --control-fd 3 -c ". ../script" 3<../control 4>&- |
		while read -r word line; do if [ "$word" = send ]; then echo "$line" >&4; else echo "$word $line"; fi; done`
	noFiles = `"filesystem":{"denyRead":[],"allowWrite":[],"denyWrite":[]}`
)

func noBubblewrap(w *world) { w.needs(feature{"a writable /usr/bin", []string{"bwrap"}}) }

var srtCommandLine = []srtCase{
	{name: "no settings", line: `srt -c 'cat top ~/note; echo x >top'`, after: "r top", want: "top note top exit 1"},
	{
		name: "the user's settings", filesystem: writeHere, before: "cp ../settings.json ~/.srt-settings.json",
		line: "srt touch made", after: "ls made", want: "made exit 0",
	},
	{
		name: "missing settings", line: "srt --settings none.json echo ran 2>err",
		after: "grep -o '^Error: none.json does not exist' err", want: "Error: none.json does not exist exit 1",
	},
	{name: "empty settings", before: ": >~/.srt-settings.json", line: "srt echo ran", want: "exit 1"},
	{name: "a wrong type", filesystem: `"denyRead": "top"`, script: "echo ran", want: "exit 1"},
	{
		name: "no command", line: "srt 2>err", after: "grep -o 'No command specified' err",
		want: "No command specified exit 1",
	},
	{name: "version", line: "srt -V", want: "0.0.84 exit 0"},
	{
		name: "arguments", line: `srt --settings=../settings.json -- printf '<%s>' '' 'a b' '$HOME' "it's" -s`,
		want: "<><a b><$HOME><it's><-s>exit 0",
	},
	{
		name: "input and status", line: `echo in | srt -s ../settings.json -c 'cat; [[ bash ]] && exit 7'`,
		want: "in exit 7",
	},
	{name: "a builtin", line: "srt -s ../settings.json exit 3", want: "exit 3"},
	{
		name: "a script with no first line", before: "echo 'echo $1' >run; chmod +x run",
		line: "srt -s ../settings.json ./run word", want: "word exit 0",
	},
	{name: "not found", line: "srt -s ../settings.json nothing-by-this-name", want: "exit 127"},
	{name: "not executable", line: "srt -s ../settings.json ./top", want: "exit 126"},
	{name: "killed", script: "kill -9 $$", want: "exit 137"},
	{name: "a closed control descriptor", line: "srt -s ../settings.json --control-fd 200 echo ran", want: "exit 1"},
	{name: "environment", before: "export MINE=kept",
		script: `echo $MINE $SANDBOX_RUNTIME $TMPDIR ${HTTP_PROXY##*[/@]} ${FTP_PROXY##*[/@]}`,
		want:   "kept 1 /tmp/claude localhost:3128 localhost:1080 exit 0"},
	{name: "safe directories, and the caller's TMPDIR", top: `"git": {"safeDirectories": ["/repo/"]}`,
		before: "export CLAUDE_CODE_TMPDIR=/elsewhere GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=a.b GIT_CONFIG_VALUE_0=c",
		script: "echo $TMPDIR; git config a.b; git config --get-all safe.directory | tail -n 2",
		want:   "/elsewhere c /repo /repo/* exit 0"},
	{name: "keys that do nothing here",
		network: `"allowLocalBinding": true, "allowLocalPorts": [@SITE], "allowMachLookup": ["a.*"], ` +
			`"strictAllowlist": true, "default": "deny"`,
		top: `"ignoreViolations": {"*": ["/usr"]}, "allowPty": true, "enableWeakerNetworkIsolation": true, "allowAppleEvents": true, "default": "deny", "unknown": 1,
			"ripgrep": {"command": "rg"}, "seccomp": {}, "bwrapPath": "/usr/bin/bwrap", "socatPath": "/usr/bin/socat", "javaAgentJarPath": "/none.jar", "windows": {}`,
		script: "r top; w top; get http://localhost:@SITE", want: "top refused 403 exit 0"},
	{
		name: "nested namespaces", top: `"allowNestedUserNamespaces": true`, script: "unshare -U echo made",
		want: "made exit 0",
	},

	{
		name: "one quoted string", line: `srt -s ../settings.json "echo a && echo b"`, want: "exit 127",
		differs: "One quoted string", carrel: "a b exit 0",
	},
	{
		name: "flags after the command", line: "srt -s ../settings.json echo a -d", want: "a exit 0",
		differs: "Flags after the command", carrel: "a -d exit 0",
	},
	{name: "SIGTERM", line: `mkfifo ready; srt -s ../settings.json -c 'echo; ` +
		`exec sleep 200' >ready & read -r <ready; kill $!; wait $!`,
		want: "exit 0", differs: "SIGTERM and SIGINT", carrel: "exit 143"},
	{name: "settings as people write them",
		before: `printf '\357\273\277// mine\r\n{"filesystem": {"denyRead": ["top",],},}' >wild.json`,
		line:   "srt -s wild.json -c 'cat top a/f'",
		want:   "exit 1", differs: "The form of the file", carrel: "a/f exit 1"},
	{name: "a repeated key",
		before: `echo '{"network":{"allowedDomains":[],"deniedDomains":[]},"filesystem":{"denyRead":["top"],"denyRead":[],"allowWrite":[],"denyWrite":[]}}' >twice.json`,
		line:   "srt -s twice.json cat top", want: "top exit 0", differs: "A repeated key", carrel: "exit 1"},
}

var srtReads = []srtCase{
	{
		name: "reads are open", before: "echo shared >@TMP/f; mkdir -p ~/.npm/_logs",
		script: "r ../other/f ~/.ssh/key @TMP/f; w @TMP/f ~/note ~/.npm/_logs/f",
		want:   "../other/f key shared refused refused wrote exit 0",
	},
	{name: "denyRead", filesystem: `"denyRead": ["~/.ssh", "top", "src/", "missing", "link", "**/b/f", ` +
		`"?/b/c/[e-g]", "**.pem"]`, top: `"enableWeakerNestedSandbox": true`,
		before: "ln -s ../other link; echo pem >a/b/x.pem",
		script: "r ~/.ssh/key top src/f link/f ../other/f a/b/f a/b/c/f a/b/x.pem ~/note a/f",
		want:   "closed closed closed closed closed closed closed closed note a/f exit 0"},
	{
		name:       "denyRead of the root",
		filesystem: `"denyRead": ["/"], "allowRead": ["/usr", "/bin", "/lib", "/lib64", ".", "../script", "@CACHE"]`,
		script:     "r ~/note /etc/nsswitch.conf top", want: "closed closed top exit 0",
	},
	{
		name: "denyRead of the home folder and of /tmp", filesystem: `"denyRead": ["~", "/tmp"]`,
		before: "echo shared >@TMP/f", script: "r ~/note @TMP/f top", want: "closed closed top exit 0",
	},
	{
		name: "denyRead above the home folder", filesystem: `"denyRead": [".."], "allowRead": [".", "../script"]`,
		script: "r ~/note ../other/f top", want: "closed closed top exit 0",
	},
	{name: "names that look like globs",
		filesystem: `"denyRead": [{"path": "*.txt", "literal": true}, "{x,y}", "[WIP] z/*.key"]`,
		before:     `mkdir '[WIP] z'; for f in '*.txt' a.txt '{x,y}' x '[WIP] z/a.key'; do echo open >"$f"; done`,
		script:     `r '*.txt' a.txt '{x,y}' x '[WIP] z/a.key'`, want: "closed open closed open closed exit 0"},
	{
		name: "allowRead beneath denyRead", filesystem: `"denyRead": ["a", "a/b/c"], "allowRead": ["a/b"], ` +
			writeHere, script: "r a/f a/b/f a/b/c/f; w a/b/f", want: "closed a/b/f closed refused exit 0",
	},
	{
		name: "allowRead wins on the same path", filesystem: `"denyRead": ["a", "to*"], "allowRead": ["a", "top"], ` +
			writeHere, script: "r a/f top; w a/f top", want: "a/f top refused wrote exit 0",
	},
	{
		name:       "allowWrite within denyRead",
		filesystem: `"denyRead": ["a", "src", "top"], "allowWrite": ["a/b", "src", "top"]`,
		script:     "r a/f a/b/f src/f top; w a/b/f src/f", want: "closed a/b/f src/f closed wrote wrote exit 0",
	},
	{name: "denied credentials", top: `"credentials": {"envVars": [{"name": "TOKEN", "mode": "deny"}], ` +
		`"files": [{"path": "~/.ssh/key", "mode": "deny"}]}`,
		before: "export TOKEN=t OTHER=o", script: "echo ${TOKEN-unset} $OTHER; r ~/.ssh/key",
		want: "unset o closed exit 0"},

	{
		name: "a write in a denied folder", filesystem: `"denyRead": ["a"], ` + writeHere, script: "w a/new",
		after: "r a/new", want: "wrote closed exit 0", differs: "A denied folder", carrel: "refused closed exit 0",
	},
	{
		name: "a glob and a linked folder", filesystem: `"denyRead": ["**/f"]`, before: "ln -s ../other link",
		script: "r a/f link/f", want: "closed closed exit 0", differs: "Globs and symlinks",
		carrel: "closed ../other/f exit 0",
	},
}

var srtWrites = []srtCase{
	{
		name: "allowWrite", filesystem: `"allowWrite": ["src/", "a/b/**", "top", "missing", "/dev/null"]`,
		script: "w src/new a/b/f top a/f missing", after: "r src/new a/f",
		want: "wrote wrote wrote refused refused new a/f exit 0",
	},
	{
		name: "allowWrite of /tmp and the home folder", filesystem: `"allowWrite": ["/tmp", "~"]`,
		script: "w @TMP/f ~/note top", after: "r @TMP/f ~/note", want: "wrote wrote refused new new exit 0",
	},
	{
		name: "denyWrite", filesystem: writeHere + `, "denyWrite": ["top", "a/b"]`,
		script: "w top a/b/new a/f; rm top || mv a z || r top", want: "refused refused wrote top exit 0",
	},
	{
		name: "denyWrite wins at any depth", filesystem: `"allowWrite": ["a/b/c", "src"], "denyWrite": ["a"]`,
		script: "w a/b/c/f src/f", want: "refused wrote exit 0",
	},
	{
		name: "npm's logs beneath denyRead", filesystem: `"denyRead": ["~/.npm"]`,
		before: "mkdir -p ~/.npm/_logs; echo log >~/.npm/_logs/f", script: "r ~/.npm/_logs/f", want: "closed exit 0",
	},
	{name: "protected names", filesystem: `"allowWrite": [".", ".vscode"]`,
		before: "git init -q; mkdir -p .vscode .claude/agents; " +
			"touch .bashrc .gitmodules .mcp.json .vscode/f .claude/agents/f",
		script: "w .bashrc .gitmodules .mcp.json .vscode/f .claude/agents/f .git/config .git/hooks/pre-commit " +
			".git/description", want: "refused refused refused refused refused refused refused wrote exit 0"},
	{
		name: "protected names beneath a wider grant", filesystem: `"allowWrite": [".."]`, before: "touch .zshrc",
		script: "w .zshrc top", want: "refused wrote exit 0",
	},
	{
		name: "allowGitConfig", filesystem: writeHere + `, "allowGitConfig": true`, before: "git init -q",
		script: "git config a.b c; git config a.b; w .git/hooks/pre-commit", want: "c refused exit 0",
	},
	{name: "the usual search depth", filesystem: writeHere,
		before: "git init -q a; mkdir -p node_modules/p; touch a/b/.bashrc a/b/c/.bashrc node_modules/p/.bashrc",
		script: "w a/.git/hooks/pre-commit a/.git/config a/b/.bashrc a/b/c/.bashrc node_modules/p/.bashrc",
		want:   "refused refused refused wrote wrote exit 0"},
	{
		name: "a deeper search", filesystem: writeHere, top: `"mandatoryDenySearchDepth": 4`,
		before: "touch a/b/c/.bashrc", script: "w a/b/c/.bashrc", want: "refused exit 0",
	},
	{
		name: "writable by default", needs: noBubblewrap,
		filesystem: `"default": "allow", "denyWrite": ["top"], "denyRead": ["a/f"]`, before: "touch .bashrc",
		script: "w ../other/f .bashrc top; r a/f", want: "wrote wrote refused closed exit 0",
	},
	{
		name: "no rules for files", needs: noBubblewrap,
		filesystem: `"disabled": true, "denyWrite": ["top"], "denyRead": ["a/f"]`, script: "w ../other/f top; r a/f",
		want: "wrote wrote a/f exit 0",
	},

	{
		name: "write globs", filesystem: `"allowWrite": ["s*c", "a"], "denyWrite": ["a/*/f"]`, script: "w src/f a/b/f",
		want: "refused wrote exit 0", differs: "Write globs", carrel: "wrote refused exit 0",
	},
	{name: "a missing protected name", filesystem: writeHere + `, "denyWrite": [".env"]`, script: "w .bashrc .env",
		after: "r .bashrc .env .env.quarantined",
		want:  "refused refused closed closed closed exit 0", differs: "A protected or denied path that is missing",
		carrel: "wrote wrote closed closed new exit 0"},
	{
		name: "carrel's further names", filesystem: writeHere, before: "mkdir .codex; touch .envrc",
		script: "w .envrc .codex/f", want: "wrote wrote exit 0", differs: "Protected names",
		carrel: "refused wrote exit 0",
	},
	{
		name: "the settings themselves", filesystem: `"allowWrite": [".."]`, script: "w ../settings.json",
		want: "wrote exit 0", differs: "The settings file", carrel: "refused exit 0",
	},
}

var srtHosts = []srtCase{
	{name: "a refusal, and the other ways out",
		script: `show -i http://a.test | grep -oE 'X-Proxy-Error: [a-z-]+|^Connection blocked by network allowlist'
			@PROBE "dial unix @SOCKET" | grep -c reached; unshare -U true 2>/dev/null || echo refused`,
		want: "X-Proxy-Error: blocked-by-allowlist Connection blocked by network allowlist 0 refused exit 0"},
	{name: "no hosts", script: "get http://public.srt.test:@SITE; tunnel http://public.srt.test:@SITE; " +
		"socks http://public.srt.test:@SITE; curl -s --noproxy '*' -m 20 http://public.srt.test:@SITE || echo none",
		want: "403 403 000 none exit 0"},
	{name: "allowedDomains", network: `"allowedDomains": ["PUBLIC.srt.test", "` + publicAddress + `:@SITE"]`,
		script: "for way in get tunnel socks; do $way http://public.srt.test:@SITE; done; " +
			"for to in private.srt.test:@SITE " + publicAddress + ":{@SITE,@OTHER}; do get http://$to; done",
		want: "200 200 200 403 200 403 exit 0"},
	{name: "wildcards and deniedDomains",
		network: `"allowedDomains": ["*.srt.test"], "deniedDomains": ["private.srt.test", "*:@OTHER"]`,
		script: "get http://public.srt.test:@SITE; get http://private.srt.test:@SITE; get http://srt.test:@SITE; " +
			"get http://public.srt.test:@OTHER", want: "200 403 403 403 exit 0"},
	{
		name: "localhost without a port", network: `"allowedDomains": ["localhost"]`,
		script: "get http://localhost:@SITE; curl -s http://localhost:@SITE || echo own", want: "200 own exit 0",
	},
	{
		name:    "deniedDomainReasons",
		network: `"deniedDomains": ["a.test"], "deniedDomainReasons": {"a.test": "Use the mirror"}`,
		script:  "show -pi http://a.test | grep -o '^HTTP.*mirror'", want: "HTTP/1.1 403 Use the mirror exit 0",
	},
	{
		name: "a name for loopback", network: `"allowedDomains": ["loopback.srt.test", "127.0.0.1:@OTHER"]`,
		script: "get http://loopback.srt.test:@SITE; get http://loopback.srt.test:@OTHER", want: "403 200 exit 0",
	},
	{name: "deniedResolvedAddresses", network: `"allowedDomains": ["*.srt.test", "` + privateAddress +
		`:@OTHER"], "deniedResolvedAddresses": ["10.0.0.0/8"]`,
		script: "get http://private.srt.test:@SITE; get http://private.srt.test:@OTHER; " +
			"get http://public.srt.test:@SITE", want: "403 200 200 exit 0"},
	{name: "parentProxy",
		network: `"allowedDomains": ["*.srt.test"], "parentProxy": {"http": "http://127.0.0.1:@PROXY", ` +
			`"noProxy": "private.srt.test"}`,
		script: "get http://public.srt.test:@SITE; get -p http://public.srt.test:@SITE; " +
			"get http://private.srt.test:@SITE; get http://a.test", want: "418 418 200 403 exit 0"},
	{name: "a parentProxy for tunnels",
		network: `"allowedDomains": ["*.srt.test"], "parentProxy": {"https": "http://127.0.0.1:@PROXY"}`,
		script:  "get http://public.srt.test:@SITE; get -p http://public.srt.test:@SITE", want: "200 418 exit 0"},
	{
		name: "the caller's proxy", network: `"allowedDomains": ["*.srt.test"]`,
		before: "export HTTP_PROXY=http://127.0.0.1:@PROXY",
		script: "get http://public.srt.test:@SITE; get -p http://public.srt.test:@SITE", want: "418 418 exit 0",
	},
	{
		name: "httpProxyPort", network: `"httpProxyPort": @PROXY`, script: "get http://a.test; get -p http://b.test",
		want: "418 418 exit 0",
	},
	{
		name: "socksProxyPort", network: `"allowedDomains": ["public.srt.test"], "socksProxyPort": @SOCKS`,
		script: "socks http://public.srt.test:@SITE; get http://public.srt.test:@SITE", want: "418 200 exit 0",
	},
	{
		name: "allowAllUnixSockets", network: `"allowAllUnixSockets": true`, script: `@PROBE "dial unix @SOCKET"`,
		want: "reached exit 0",
	},
	{name: "a control channel", network: `"allowedDomains": ["127.0.0.1:@SITE"]`, line: withControl,
		script: `get http://127.0.0.1:@SITE; echo send nonsense; echo 'send {}'; get http://127.0.0.1:@SITE
			echo 'send {"network":{"allowedDomains":["127.0.0.1:@OTHER"],"deniedDomains":[]},` + noFiles + `}'
			until [ $(get http://127.0.0.1:@OTHER) = 200 ]; do sleep 0.02; done; get http://127.0.0.1:@SITE; r /proc/self/fd/3 | grep -c network`,
		want: "200 200 403 0 exit 0"},

	{name: "lists beside httpProxyPort", network: `"allowedDomains": ["a.test"], "httpProxyPort": @PROXY`,
		script: "get http://a.test; get http://b.test",
		want:   "418 418 exit 0", differs: "Lists beside a proxy port", carrel: "418 403 exit 0"},
	{name: "clients that ignore the proxy", network: `"allowedDomains": ["public.srt.test:@SITE"]`,
		script: "curl -s --noproxy '*' -m 20 http://public.srt.test:@SITE || echo none",
		want:   "none exit 0", differs: "Clients that ignore the proxy", carrel: "authorized:falseexit 0"},
	{name: "patterns of hosts", network: `"allowedDomains": ["*"], "deniedDomains": ["priv*"]`,
		script: "get http://public.srt.test:@SITE; get http://private.srt.test:@SITE",
		want:   "exit 1", differs: "Patterns of hosts", carrel: "200 403 exit 0"},
	{
		name: "allowUnixSockets", needs: needsSocketRules, network: `"allowUnixSockets": ["@SOCKET"]`,
		script: `@PROBE "dial unix @SOCKET" | grep -c reached`, want: "0 exit 1", differs: "`allowUnixSockets`",
		carrel: "1 exit 0",
	},
	{
		name: "a key that cannot be honoured", network: `"stripResponseHeaders": ["set-cookie"]`, script: "echo ran",
		want: "ran exit 0", differs: "Refused keys", carrel: "exit 1",
	},
}

const (
	terminate = `"tlsTerminate": {}, `
	secure    = "https://127.0.0.1:@TLS"
	withToken = `show -H "Authorization: Bearer $TOKEN" `
)

var srtInspection = []srtCase{
	{name: "network.allowRead", network: terminate + `"allowRead": ["127.0.0.1:@TLS/docs"]`, script: "get " + secure +
		"/docs; get " + secure + "/docs/a; get -d x " + secure + "/docs; get " + secure + "/docsy",
		want: "200 200 403 403 exit 0"},
	{name: "network.allowWrite", network: terminate +
		`"allowRead": ["127.0.0.1:@TLS"], "allowWrite": ["127.0.0.1:@TLS/up/*"]`,
		script: "get -d x " + secure + "/up/a; get -d x " + secure + "/up/a/b; get " + secure + "/b",
		want:   "200 403 200 exit 0"},
	{name: "network.denyWrite", network: terminate +
		`"allowWrite": ["127.0.0.1:@TLS"], "denyWrite": ["127.0.0.1/admin", {"path": "127.0.0.1/**/push", ` +
		`"unless": ["127.0.0.1/mine"], "reason": "Only mine"}]`,
		script: "for p in admin ADMIN/a admin.json adminy a/b/push mine/push; do get -d x " + secure +
			"/$p; done; get " + secure + "/admin; show -d x " + secure + "/a/push | grep -o 'Only mine'",
		want: "403 403 403 200 403 200 200 Only mine exit 0"},
	{name: "network.denyRead", network: terminate + `"allowedDomains": ["127.0.0.1:@SITE", "127.0.0.1:@OTHER"], ` +
		`"denyRead": ["127.0.0.1:@SITE/a/*/key", "127.0.0.1:@OTHER"]`,
		script: "for p in a/b/key a/b/c/key a/key; do get http://127.0.0.1:@SITE/$p; done; get http://127.0.0.1:@OTHER",
		want:   "403 403 200 403 exit 0"},
	{name: "asking and conditions", network: terminate + `"allowWrite": ["127.0.0.1:@SITE", ` +
		`{"path": "127.0.0.1:@SITE/if", "when": 1}], "askRead": ["127.0.0.1/r"], "askWrite": ["127.0.0.1/w"]`,
		script: "for p in r w if; do get http://127.0.0.1:@SITE/$p; done; get -d x http://127.0.0.1:@SITE/w",
		want:   "403 200 403 403 exit 0"},
	{name: "excludeDomains and extraCaCertPaths",
		network: `"allowedDomains": ["127.0.0.1:@TLS"], "tlsTerminate": {"excludeDomains": ["127.0.0.1"], ` +
			`"extraCaCertPaths": ["../corp/ca.pem", "missing"]}`,
		before: "unset SSL_CERT_FILE NODE_EXTRA_CA_CERTS", script: "curl -sv --noproxy '' " + secure +
			" 2>&1 | grep -oE 'test root|authorized:false'", want: "test root authorized:false exit 0"},
	{name: "a masked variable", network: terminate + `"allowedDomains": ["127.0.0.1:@TLS", "127.0.0.1:@SITE"]`,
		top:    `"credentials": {"envVars": [{"name": "TOKEN", "mode": "mask"}, {"name": "UNSET", "mode": "mask"}]}`,
		before: "export TOKEN=the-real-token", script: "env | grep -c the-real-token; " + withToken + secure + "; " +
			withToken + "http://127.0.0.1:@SITE", want: "0 authorized:true authorized:false exit 0"},
	{name: "masked files", network: terminate + `"allowedDomains": ["127.0.0.1:@TLS"]`,
		top: `"credentials": {"files": [{"path": "~/token", "mode": "mask"}, {"path": "~/app.yml", ` +
			`"mode": "mask", "extract": "token: (\\S+)"}, {"path": "~/none", "mode": "mask"}]}`,
		before: `printf the-real-token >~/token; printf 'user: me\ntoken: the-real-token\n' >~/app.yml`,
		script: `cat ~/token ~/app.yml | grep -c the-real-token; head -n 1 ~/app.yml; ` +
			`for TOKEN in $(cat ~/token) $(sed -n 's/token: //p' ~/app.yml); do ` + withToken + secure +
			"; done; w ~/token",
		want: "0 user: me authorized:true authorized:true refused exit 0"},
	{name: "a masked part of a variable", network: terminate + `"allowedDomains": ["127.0.0.1:@TLS"]`,
		top:    `"credentials": {"envVars": [{"name": "URL", "mode": "mask", "extract": "me:(.*)@"}]}`,
		before: "export URL=me:the-real-token@db",
		script: `env | grep -c the-real-token; echo ${URL#*@}; TOKEN=${URL#me:}; TOKEN=${TOKEN%@db}; ` + withToken +
			secure, want: "0 db authorized:true exit 0"},
	{name: "injectHosts", network: terminate + `"allowedDomains": ["127.0.0.1:@TLS", "a.test"]`,
		top:    `"credentials": {"envVars": [{"name": "TOKEN", "mode": "mask", "injectHosts": ["a.test"]}]}`,
		before: "export TOKEN=the-real-token", script: withToken + secure, want: "authorized:false exit 0"},
}
