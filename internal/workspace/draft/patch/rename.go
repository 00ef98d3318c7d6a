package patch

import (
	"hash/maphash"
	"slices"
	"strings"
)

// A file counts as renamed if half of it is the same, as in git. Only files that are exactly the same
// are paired when there are more than maxCompared of either kind, or when one is larger than maxComparedSize.
const (
	minSimilarity   = 50
	maxCompared     = 200
	maxComparedSize = 1 << 20
)

// FindRenames joins each deleted file to the added one that it became.
func FindRenames(files []File) []File {
	files = slices.Clone(files)
	join := func(deleted, added, similarity int) {
		files[added].Old = files[deleted].Old
		files[added].similarity = similarity
		files[deleted] = File{}
	}
	deleted, added := unpaired(files)
	byHash := map[string][]int{}
	for _, i := range deleted {
		byHash[files[i].Old.Hash] = append(byHash[files[i].Old.Hash], i)
	}
	for _, i := range added {
		if same := byHash[files[i].New.Hash]; len(same) > 0 {
			byHash[files[i].New.Hash] = same[1:]
			join(same[0], i, 100)
		}
	}
	deleted, added = unpaired(files)
	if len(deleted) > 0 && len(added) > 0 && max(len(deleted), len(added)) <= maxCompared {
		pairSimilar(files, deleted, added, join)
	}
	return slices.DeleteFunc(files, func(f File) bool { return f.Old.Mode == 0 && f.New.Mode == 0 })
}

// unpaired returns the regular files that are only deleted or only added. Empty ones are all alike, and never paired.
func unpaired(files []File) (deleted, added []int) {
	for i, f := range files {
		if f.New.Mode == 0 && f.Old.Size > 0 && f.Old.Mode != Symlink {
			deleted = append(deleted, i)
		} else if f.Old.Mode == 0 && f.New.Size > 0 && f.New.Mode != Symlink {
			added = append(added, i)
		}
	}
	return deleted, added
}

func pairSimilar(files []File, deleted, added []int, join func(deleted, added, similarity int)) {
	seed := maphash.MakeSeed()
	sources := make([]map[uint64]int64, len(deleted))
	for n, i := range deleted {
		sources[n] = bytesByLine(files[i].Old, seed)
	}
	for _, i := range added {
		lines := bytesByLine(files[i].New, seed)
		best, bestSimilarity := -1, minSimilarity-1
		for n, source := range sources {
			var shared int64
			for line, size := range source {
				shared += min(size, lines[line])
			}
			similarity := int(100 * shared / max(files[i].New.Size, files[deleted[n]].Old.Size))
			if similarity > bestSimilarity {
				best, bestSimilarity = n, similarity
			}
		}
		if best >= 0 {
			sources[best] = nil
			join(deleted[best], i, min(bestSimilarity, 99))
		}
	}
}

func bytesByLine(side Side, seed maphash.Seed) map[uint64]int64 {
	if side.Size > maxComparedSize {
		return nil
	}
	data, _ := side.Read() // the failure is reported when the file is shown
	sizes := map[uint64]int64{}
	for line := range strings.Lines(string(data)) {
		sizes[maphash.String(seed, line)] += int64(len(line))
	}
	return sizes
}
