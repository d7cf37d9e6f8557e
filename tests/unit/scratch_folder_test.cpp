#include "io/output/scratch_folder.h"

#include <gtest/gtest.h>

#include <cstdlib>

#include "io/disk.h"

namespace weightcast::io {
namespace {

TEST(ScratchFolder, SweepsThoseOfKilledJobsAndNoOthers) {
  const ScratchFolder temporary;
  const auto dies_with_one = [&] {
    ::setenv("TMPDIR", temporary.path().c_str(), 1);
    const ScratchFolder folder;
    folder.add("graph.onnx", {});
    std::_Exit(0);
  };
  const ScratchFolder live(temporary.path());
  for (int job = 0; job < 3; ++job) {
    EXPECT_EXIT(dies_with_one(), testing::ExitedWithCode(0), "");
    EXPECT_EQ(hidden_folders_in(temporary.path(), partial_ending).size(), 2);
    EXPECT_EQ(type_of(live.path()), std::filesystem::file_type::directory);
  }
}

}  // namespace
}  // namespace weightcast::io
