#pragma once

// .npy is "\x93NUMPY", two bytes of version, a header length (u16 in version 1, else u32), a Python
// literal such as {'descr': '<f4', 'fortran_order': False, 'shape': (3,), }, and the data.
// .npz is a zip of such files. weightcast keeps metadata in the zip's comment, as JSON.

#include "formats/format.h"

namespace weightcast::numpy {

inline constexpr std::string_view magic = "\x93NUMPY";
inline constexpr std::string_view member_suffix = ".npy";

bool recognises_npy(std::string_view head);
bool recognises_npz(std::string_view head);
Model read_npy(const Input& input);
Model read_npz(const Input& input);
extern const Writer npy_writer;
extern const Writer npz_writer;

}  // namespace weightcast::numpy
