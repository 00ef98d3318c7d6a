// Package draft keeps private copy-on-write views of folders, and carries their changes to the host.
//
// A draft's files are an overlay's upper folder or, where nothing can be mounted, a whole copy. Either
// way they are hostile, and may be changing. They are read only through package tree.
//
// To audit apply, follow the data: scan.go compares a draft with the host, review.go copies what changed
// to where no agent can reach it, plan.go turns that into steps, and journal.go takes or undoes them.
//
// The store has one folder for each drafted folder of the host's, named by a hash of its path:
//
//	.versions/HASH       old texts, for merges
//	.replaced.json       what apply replaced while other drafts of the folder were running
//	.journal.json        an apply that may be half done; .applied.json is one that only needs tidying
//	.stage/              an apply's new and old files, unless they must be on the host's mount
//	.discarded/          a draft that is being deleted
//	NAME/draft.json      the format's version, the folder, and the last run's rules
//	NAME/in-use          locked by the run that has the draft
//	NAME/holder          that run's init, which outlives the lock for a moment if the supervisor is killed
//	NAME/mask, work      the overlay's middle layer and its work folder; mask.json lists the layer
//	NAME/current/        files/ and what is known of them: records.json, state.json and since
//	NAME/checkpoints/TAG a copy of current
//	NAME/scratch/        reviews; .scratch has drafts and checkpoints that are being built
//
// There are three locks, taken in this order. The folder's is exclusive for apply and discard, and shared
// for whatever compares with the host. The draft's guards all in NAME but the files. in-use is only
// taken or tested under the draft's, so a draft that is found idle stays idle until that is released.
package draft
