// One suite for Catch2 2, Catch2 3 and doctest. Its kernels are in suite_kernels.hip.
#if defined(DOCTEST)
#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>
#define SECTION SUBCASE
#elif defined(CATCH_2)
#define CATCH_CONFIG_MAIN
#include <catch2/catch.hpp>
#else
#include <catch2/catch_test_macros.hpp>
#endif

#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>

extern "C" int wave_size();
extern "C" void stray();

// clang-format off
TEST_CASE("adds, then [checks] \"all\" <T> & more\\") { CHECK(wave_size() > 0); }
TEST_CASE("needs waves of 32") { SECTION("one") {} SECTION("two") { CHECK(wave_size() == 32); } }
TEST_CASE("crashes") { fputs("last <words> &amp;\n", stderr); raise(SIGSEGV); }
TEST_CASE("crashes not") { printf("no line end"); }
TEST_CASE("hangs") { pause(); }
TEST_CASE("faults, unwaited") { stray(); }
TEST_CASE("~after a fault*") { CHECK(wave_size() > 0); }
TEST_CASE("exits") { exit(0); }
TEST_CASE("throws") { throw std::runtime_error("a < b"); }
TEST_CASE("#two\nlines, café") {}
#if defined(DOCTEST)
TEST_CASE("skips" * doctest::skip()) {}
TEST_CASE("may fail" * doctest::may_fail()) { CHECK(false); }
TEST_CASE("twin") { abort(); }
TEST_CASE("twin") {}
#elif defined(CATCH_2)
TEST_CASE("skips") { puts("HIP_SKIP_THIS_TEST"); }
TEST_CASE("may fail", "[!mayfail]") { CHECK(false); }
#else
TEST_CASE("skips") { SKIP("not here"); }
TEST_CASE("may fail", "[!mayfail]") { CHECK(false); }
TEST_CASE("twin", "[a,b]") { abort(); }
TEST_CASE("twin", "[c]") {}
TEST_CASE("hidden", "[.]") { abort(); }
#endif
