package rke2

import (
	"cmp"
	"math"
	"strconv"
)

// KeyRetention is for local snapshots, and for those in S3 unless they have a number of their own.
const KeyRetention = "etcd-snapshot-retention"

// Retention is how many of etcd's snapshots RKE2 keeps.
type Retention int

// keepsAll is what a number below 1 means.
const keepsAll Retention = math.MaxInt

func (r Retention) String() string {
	if r == keepsAll {
		return "all"
	}
	return strconv.Itoa(int(r))
}

// Retention reads KeyRetention, or its like for S3.
func (c Config) Retention(key string) Retention {
	const usual = "5"
	count, _ := strconv.Atoi(cmp.Or(c.Text(key), c.Text(KeyRetention), usual)) // The checks refuse what is no number.
	if count < 1 {
		return keepsAll
	}
	return Retention(count)
}
