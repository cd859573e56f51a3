package esp32

import (
	"fmt"
	"slices"
	"strings"
)

// reserved holds the keywords of C and C++, and the names that the headers themselves use.
var reserved = strings.Fields(`
	alignas alignof and and_eq asm auto bitand bitor bool break case catch char class compl concept const consteval constexpr
	constinit const_cast continue co_await co_return co_yield decltype default delete do double dynamic_cast else enum explicit
	export extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq nullptr operator or
	or_eq private protected public register reinterpret_cast requires restrict return short signed sizeof static static_assert
	static_cast struct switch template this thread_local throw true try typedef typeid typename typeof typeof_unqual union
	unsigned using virtual void volatile while xor xor_eq _Alignas _Alignof _Atomic _BitInt _Bool _Complex _Generic _Imaginary
	_Noreturn _Pragma _Static_assert _Thread_local main NULL linux unix
	fptp_t qtp_t uc_t int8_t int16_t dl_matrix3d_t dl_matrix3dq_t ` + int8Struct + " " + int8Guard)

// identifier replaces what C does not allow in a name with underscores.
func identifier(name string) string {
	isDigit := func(r rune) bool { return '0' <= r && r <= '9' }
	name = strings.Map(func(r rune) rune {
		if isDigit(r) || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' {
			return r
		}
		return '_'
	}, name)
	if name == "" || isDigit(rune(name[0])) {
		return "_" + name
	}
	if slices.Contains(reserved, name) {
		return name + "_"
	}
	return name
}

// identifiers gives each name its own, and refuses two whose structs or arrays would clash.
func identifiers(names []string) ([]string, error) {
	owners := map[string]string{}
	var all []string
	for _, name := range names {
		id := identifier(name)
		for _, defined := range []string{id, id + itemsSuffix} {
			if owner, taken := owners[defined]; taken {
				return nil, fmt.Errorf("%q and %q would both define %s in C; rename one", owner, name, defined)
			}
			owners[defined] = name
		}
		all = append(all, id)
	}
	return all, nil
}
