#include <sys/stat.h>
#include <unistd.h>

#include <stepgrad/core/io/atomic_file.hpp>

#include "support/scratch.hpp"
#include "support/testing.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;

TEST_CASE("a file keeps its old contents until the new ones are committed") {
  const Scratch scratch;
  const std::string path = scratch.write("f", "old");
  AtomicFile(path).write("abandoned");
  AtomicFile file(path);
  file.write("new");
  CHECK(scratch.read("f") == "old");
  file.commit();
  CHECK(scratch.read("f") == "new");
  CHECK(scratch.names() == std::vector<std::string>{"f"});
}

TEST_CASE("a write removes what a dead writer left, and spares a live one's file") {
  const Scratch scratch;
  scratch.write(".f.stepgrad-0.tmp", "half");
  AtomicFile slow(scratch.path("f"));
  slow.write("slow");
  write_file_atomically(scratch.path("f"), "fast");
  slow.commit();
  CHECK(scratch.read("f") == "slow");
  CHECK(scratch.names() == std::vector<std::string>{"f"});
}

TEST_CASE("of files that belong together, none is replaced unless all can be") {
  const Scratch scratch;
  const std::string path = scratch.write("f", "old");
  CHECK_THROWS(write_files_atomically({{path, "new"}, {scratch.path("absent/g"), "new"}}));
  CHECK(scratch.read("f") == "old");
  CHECK(scratch.names() == std::vector<std::string>{"f"});
}

TEST_CASE("replacing a file keeps its permissions and the links to it") {
  const Scratch scratch;
  const std::string path = scratch.write("f", "old");
  REQUIRE(chmod(path.c_str(), 0600) == 0);
  REQUIRE(symlink("f", scratch.path("link").c_str()) == 0);
  write_file_atomically(scratch.path("link"), "new");
  CHECK(scratch.read("f") == "new");
  struct stat status {};
  REQUIRE(stat(path.c_str(), &status) == 0);
  CHECK((status.st_mode & 0777U) == 0600);
}
