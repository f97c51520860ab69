// Cases that check nothing, and so pass unless the runner notices their kernels' faults.
#include <hip/hip_runtime.h>

#include <cassert>

enum deed { STORE, STRAY, ASSERT, LATE_STRAY, UNKNOWN_INSTRUCTION };

__global__ void act(volatile int *result, deed what)
{
    assert(what != ASSERT);
    for (int i = 0; what == LATE_STRAY && i < 3000000; i++)
        *result = i;
    if (what == UNKNOWN_INSTRUCTION)
        asm volatile(".long 0xbffe0000");
    result[what == STORE ? 0 : 1L << 40] = 1;
}

#ifndef __HIP_DEVICE_COMPILE__
#include <gtest/gtest.h>
#include <unistd.h>

static int launch(deed what, bool waits = true)
{
    int *result, copy = 0;
    hipMalloc(&result, sizeof(int));
    act<<<1, 1>>>(result, what);
    if (waits)
        hipMemcpy(&copy, result, sizeof(int), hipMemcpyDeviceToHost);
    return copy;
}

#define CASE(suite, name, body)                                                                    \
    TEST(suite, name)                                                                              \
    {                                                                                              \
        body;                                                                                      \
    }
#define INNOCENT(name) CASE(Fault, name, EXPECT_EQ(launch(STORE), 1))

static void start_child()
{
    system(("/proc/" + std::to_string(getpid()) + "/exe --gtest_filter=Fault.Strays").c_str());
}

// These come first, while the process has no GPU for a fork to lose.
CASE(ForkDeathTest, Expected, EXPECT_DEATH(if (!launch(ASSERT)) abort(), "trapped"))
CASE(ExecDeathTest, Expected, testing::GTEST_FLAG(death_test_style) = "threadsafe";
     EXPECT_DEATH(if (!launch(STRAY)) abort(), "not mapped"))

INNOCENT(First)
CASE(Fault, Strays, launch(STRAY))
CASE(Fault, Asserts, launch(ASSERT))
INNOCENT(AfterThose)
CASE(Fault, Unwaited, launch(LATE_STRAY, false))
CASE(Fault, Empty, )
CASE(Fault, Captured, testing::internal::CaptureStderr(); launch(STRAY);
     testing::internal::GetCapturedStderr())
CASE(Fault, InAChild, testing::internal::CaptureStdout(); testing::internal::CaptureStderr();
     start_child(); testing::internal::GetCapturedStderr(); testing::internal::GetCapturedStdout())
CASE(Fault, Lacking, launch(UNKNOWN_INSTRUCTION))
INNOCENT(Last)

struct SetUpFault : testing::Test {
    static void SetUpTestSuite()
    {
        launch(LATE_STRAY, false);
    }
};
TEST_F(SetUpFault, One)
{
}
TEST_F(SetUpFault, Two)
{
}
CASE(After, Runs, EXPECT_EQ(launch(STORE), 1))
#endif
