"""OpenCL's images and shared virtual memory, and OpenCV's UMat. Runs in the ROCm root."""

import sys

import numpy as np

RANDOM = np.random.default_rng(0)
SOURCE = """
kernel void look_up(read_only image2d_t image, sampler_t sampler, global float2 *places,
                    write_only image2d_t out)
{
    int i = get_global_id(0);
    write_imagef(out, (int2)(i % 20, i / 20), read_imagef(image, sampler, places[i]));
}

kernel void follow(global int *global *pointers)
{
    *pointers[get_global_id(0)] += get_global_id(0);
}
"""


def opencl():
    import pyopencl as cl

    (platform,) = (each for each in cl.get_platforms() if "AMD" in each.name)
    context = cl.Context(platform.get_devices())
    queue, program = cl.CommandQueue(context), cl.Program(context, SOURCE).build("-cl-std=CL2.0")
    look_up, flags, kinds = program.look_up, cl.mem_flags, cl.channel_type
    places = (RANDOM.integers(-16, 200, (300, 2)) / 8 + 1 / 16).astype("f4")
    on_device = cl.Buffer(context, flags.COPY_HOST_PTR, hostbuf=places)
    for kind, dtype, scale in (
        (kinds.UNORM_INT8, "u1", 255),
        (kinds.SNORM_INT16, "i2", 32767),
        (kinds.HALF_FLOAT, "f2", 1),
        (kinds.FLOAT, "f4", 1),
    ):
        texels = (RANDOM.uniform(-(dtype != "u1"), 1, (19, 23, 4)) * scale).astype(dtype)
        format = cl.ImageFormat(cl.channel_order.RGBA, kind)
        image = cl.create_image(context, flags.COPY_HOST_PTR, format, (23, 19), hostbuf=texels)
        out = cl.create_image(context, flags.WRITE_ONLY, format, (20, 15))
        for is_linear in (False, True):
            filter = cl.filter_mode.LINEAR if is_linear else cl.filter_mode.NEAREST
            sampler = cl.Sampler(context, False, cl.addressing_mode.CLAMP_TO_EDGE, filter)
            look_up(queue, (300,), None, image, sampler, on_device, out)
            got = np.empty((300, 4), dtype)
            cl.enqueue_copy(queue, got, out, origin=(0, 0), region=(20, 15))
            first, weight = np.divmod(places - 0.5 * is_linear, 1)
            expected = 0
            for step in np.ndindex(2, 2):
                x, y = (first.astype(int) + step).clip(0, (22, 18)).T
                share = np.where(step, weight * is_linear, 1 - weight * is_linear).prod(1)
                expected = expected + share[:, None] * texels[y, x].astype("f8")
            rounding = {"f2": 2.0**-12, "f4": 2.0**-22}.get(dtype, 0.51)
            np.testing.assert_allclose(got, expected, 0, rounding * is_linear)

    values, pointers = cl.fsvm_empty(context, 100, "i4"), cl.fsvm_empty(context, 100, "u8")
    values[:], pointers[:] = 5, values.ctypes.data + 4 * np.arange(100)[::-1]
    program.follow(queue, (100,), None, cl.SVM(pointers)).wait()
    np.testing.assert_array_equal(values, 104 - np.arange(100))


def opencv():
    import cv2

    assert cv2.ocl.useOpenCL()
    assert cv2.ocl.Device_getDefault().name().startswith("gfx")
    picture = cv2.GaussianBlur(RANDOM.integers(256, size=(96, 128, 4), dtype="u1"), (0, 0), 3)
    matrix, turn = (
        RANDOM.normal(size=(64, 64)).astype("f4"),
        cv2.getRotationMatrix2D((60, 40), 20, 1),
    )
    # OpenCV's two paths round their fixed-point weights differently.
    for function, source, tolerance in (
        (lambda a: cv2.GaussianBlur(a, (5, 5), 1.2), picture, 1),
        (lambda a: cv2.blur(a, (3, 3)), picture, 1),
        (lambda a: cv2.resize(a, (200, 75)), picture, 1),
        (lambda a: cv2.cvtColor(a, cv2.COLOR_BGRA2GRAY), picture, 0),
        (lambda a: cv2.warpAffine(a, turn, (128, 96), borderMode=cv2.BORDER_CONSTANT), picture, 1),
        (lambda a: cv2.gemm(a, a, 1, a, 0.5), matrix, 1e-4),
    ):
        got = function(cv2.UMat(source)).get()
        np.testing.assert_allclose(got.astype("f8"), function(source), 0, tolerance)


{"opencl": opencl, "opencv": opencv}[sys.argv[1]]()
print("agrees")
