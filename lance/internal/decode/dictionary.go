package decode

const errIndex = malformed("a dictionary index is out of range")

// lookUp appends the entries of a dictionary that an integer vector names. It
// appends nothing if it fails.
func (v *vector) lookUp(entries, indices *vector) error {
	switch indices.width {
	case 1:
		return lookUp(v, entries, indices.data)
	case 2:
		return lookUp(v, entries, view[uint16](indices.data))
	case 4:
		return lookUp(v, entries, view[uint32](indices.data))
	}
	return lookUp(v, entries, view[uint64](indices.data))
}

func lookUp[I word](v, entries *vector, indices []I) error {
	for _, index := range indices {
		if uint64(index) >= uint64(entries.n) {
			return errIndex
		}
	}
	start := v.n
	switch v.kind {
	case kindNull:
	case kindFixed:
		lookUpFixed(extend(&v.data, len(indices)*v.width), entries.data, v.width, indices)
	case kindVariable:
		if err := lookUpVariable(v, entries, indices); err != nil {
			return err
		}
	case kindBit:
		for _, index := range indices {
			v.appendBits(entries.data, span{int(index), int(index) + 1})
		}
	default:
		return unsupported("a dictionary of nested values")
	}
	v.n = start + len(indices)
	if len(entries.nulls) > 0 {
		for i, index := range indices {
			if entries.isNull(int(index)) {
				v.setNull(start + i)
			}
		}
	}
	return nil
}

func lookUpFixed[I word](out, entries []byte, width int, indices []I) {
	switch width {
	case 8:
		lookUpWords(view[uint64](out), view[uint64](entries), indices)
	case 16:
		lookUpWords(view[[16]byte](out), view[[16]byte](entries), indices)
	default:
		for i, index := range indices {
			copy(out[i*width:][:width], entries[int(index)*width:])
		}
	}
}

func lookUpWords[T any, I word](out, entries []T, indices []I) {
	for i, index := range indices {
		out[i] = entries[index]
	}
}

func lookUpVariable[I word](v, entries *vector, indices []I) error {
	// A short value is moved as one block of this size, which is quicker than an
	// exact copy. Both sides get that much spare capacity.
	const block = 16
	offsets, size := entries.offsets, 0
	for _, index := range indices {
		size += int(offsets[int(index)+1] - offsets[index])
	}
	at := len(v.data)
	if err := v.checkRoom(size); err != nil {
		return err
	}
	entries.data, v.data = reserve(entries.data, block), reserve(v.data, size+block)[:at+size]
	src, out := entries.data[:cap(entries.data)], v.data[:cap(v.data)]
	ends := extend(&v.offsets, len(indices))
	for i, index := range indices {
		lo, hi := int(offsets[index]), int(offsets[int(index)+1])
		if hi-lo <= block {
			*(*[block]byte)(out[at:]) = [block]byte(src[lo:])
		} else {
			copy(out[at:], src[lo:hi])
		}
		at += hi - lo
		ends[i] = int64(at)
	}
	return nil
}
