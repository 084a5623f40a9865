// Package lsm orders the records of a primary-key table, and merges sorted runs of them.
// It sees only keys. Package dataset reads the files, and decides what becomes of the
// records that share a key.
//
// A key is encoded as bytes that compare as Paimon compares the values: a number big-endian
// with its sign bit flipped, a float in Java's total order, and a text or a binary as its bytes.
// Where something follows a text, each of its zero bytes is followed by 0xff, and two zero bytes
// end it. The first eight bytes are also kept as a number, which settles most comparisons.
package lsm
