package mount

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// On a host that does not change, live grants must give what the same rules give in a profile.
func TestALiveGrantEqualsTheSameRuleAtTheStart(t *testing.T) {
	_, paths := tree(t)
	mounted := 0
	for seed := range uint64(150) {
		random := rand.New(rand.NewPCG(seed, 1))
		pick := func(effects ...Effect) Rule {
			return Rule{Effect: effects[random.IntN(len(effects))], Path: paths[random.IntN(1+random.IntN(len(paths)))]}
		}
		var rules []Rule
		for range random.IntN(8) {
			rule := pick(Read, Write, DenyRead, DenyWrite)
			rule.Final = rule.Effect.denies() && random.IntN(4) == 0
			rules = append(rules, rule)
		}
		policy := mustResolve(t, rules)
		plan := policy.Plan()
		for range 3 {
			grant := pick(Read, Write)
			withGrant := append(slices.Clone(rules), grant)
			want := mustResolve(t, withGrant)
			next, path, err := policy.WithGrant(grant)
			if allowed, _ := want.accessAt(grant.Path).allows(grant.Effect); allowed != (err == nil) {
				t.Fatalf("seed %d: %+v gave %v", seed, grant, err)
			}
			if err != nil || next == policy {
				continue
			}
			addition, err := next.Addition(plan, path)
			if err != nil {
				continue // it would cover a denial that is mounted
			}
			mounted++
			rules = withGrant
			policy = next
			plan = plan.With(addition)
			for _, path := range paths {
				read, write, _ := shown(plan, path)
				if read != want.Read(path).Allowed || write != want.Write(path).Allowed ||
					policy.Read(path) != want.Read(path) || policy.Write(path) != want.Write(path) {
					t.Fatalf("seed %d, %s: the mounts give %v and %v, the policy %+v, want %+v",
						seed, path, read, write, policy.Write(path), want.Write(path))
				}
			}
		}
	}
	if mounted < 150 {
		t.Errorf("only %d grants were mounted", mounted)
	}
}

func mustResolve(t *testing.T, rules []Rule) *Policy {
	t.Helper()
	policy, err := Resolve(Request{Rules: rules, Home: "/nonexistent"})
	if err != nil {
		t.Fatal(err)
	}
	return policy
}
