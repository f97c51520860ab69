// Textures and surfaces, against the same lookups on the host.
#include "check.h"

#include <algorithm>

enum { WIDTH = 37, HEIGHT = 11, DEPTH = 5, SAMPLES = 600 };

struct Point {
    float x, y, z;
};

__global__ void sample(hipTextureObject_t texture, int axes, const Point *points, float *out)
{
    Point at = points[threadIdx.x];
    out[threadIdx.x] = axes == 1   ? tex1D<float>(texture, at.x)
                       : axes == 2 ? tex2D<float>(texture, at.x, at.y)
                                   : tex3D<float>(texture, at.x, at.y, at.z);
}

__global__ void fetch_colours(hipTextureObject_t texture, float *out)
{
    float4 colour = tex1Dfetch<float4>(texture, threadIdx.x / 4);
    out[threadIdx.x] = (&colour.x)[threadIdx.x % 4];
}

__global__ void negate(hipSurfaceObject_t surface)
{
    float value;
    surf2Dread(&value, surface, 4 * threadIdx.x, threadIdx.y);
    surf2Dwrite(-value, surface, 4 * threadIdx.x, threadIdx.y);
}

// Whole numbers and eighths, so that every blend is exact.
struct Texels {
    int axes, sizes[3];
    std::vector<float> values;

    explicit Texels(int axes)
        : axes(axes), sizes{WIDTH, axes > 1 ? HEIGHT : 1, axes > 2 ? DEPTH : 1},
          values(sizes[0] * sizes[1] * sizes[2])
    {
        for (float &value : values)
            value = generator() % 1000;
    }

    float blend(const hipTextureDesc &how, const float *at, int axis, int index) const
    {
        if (axis < 0)
            return values[index];
        bool is_linear = how.filterMode == hipFilterModeLinear;
        int size = sizes[axis], first = std::floor(at[axis] - 0.5f * is_linear);
        float weight = is_linear ? at[axis] - 0.5f - first : 0, total = 0;
        for (int n : {first, first + 1}) {
            int turned = (n % (2 * size) + 2 * size) % (2 * size), i = n;
            if (how.addressMode[0] == hipAddressModeWrap)
                i = turned % size;
            else if (how.addressMode[0] == hipAddressModeMirror)
                i = std::min(turned, 2 * size - 1 - turned);
            else if (how.addressMode[0] == hipAddressModeClamp)
                i = std::clamp(n, 0, size - 1);
            if (i >= 0 && i < size)
                total +=
                    (n == first ? 1 - weight : weight) * blend(how, at, axis - 1, index * size + i);
        }
        return total;
    }
};

void check_sampling(const char *what, const Texels &texels, const hipResourceDesc &resource)
{
    for (auto filter : {hipFilterModePoint, hipFilterModeLinear}) {
        for (auto mode : {hipAddressModeClamp, hipAddressModeBorder, hipAddressModeWrap,
                          hipAddressModeMirror}) {
            hipTextureDesc how = {{mode, mode, mode}, filter};
            how.normalizedCoords = mode == hipAddressModeWrap || mode == hipAddressModeMirror;
            std::vector<Point> places(SAMPLES), given(SAMPLES);
            for (int i = 0; i < SAMPLES; i++) {
                for (int axis = 0; axis < 3; axis++) {
                    int size = texels.sizes[axis];
                    float at = (generator() % (12 * size) * 2 + 1) / 8.f - size;
                    (&places[i].x)[axis] = at;
                    (&given[i].x)[axis] = how.normalizedCoords ? at / size : at;
                }
            }
            hipTextureObject_t texture;
            HIP(hipCreateTextureObject(&texture, &resource, &how, nullptr));
            Buffer<Point> points(given);
            Buffer<float> out(SAMPLES);
            sample<<<1, SAMPLES>>>(texture, texels.axes, points.data, out.data);
            expect(what, out.read(),
                   [&](size_t i) { return texels.blend(how, &places[i].x, texels.axes - 1, 0); });
            HIP(hipDestroyTextureObject(texture));
        }
    }
}

void check_array(int axes)
{
    Texels texels(axes);
    hipChannelFormatDesc format = hipCreateChannelDesc<float>();
    hipResourceDesc resource = {hipResourceTypeArray};
    hipArray_t &array = resource.res.array.array;
    hipExtent extent = make_hipExtent(WIDTH, axes > 1 ? HEIGHT : 0, axes > 2 ? DEPTH : 0);
    HIP(hipMalloc3DArray(&array, &format, extent, hipArraySurfaceLoadStore));
    hipMemcpy3DParms copy = {};
    copy.srcPtr = make_hipPitchedPtr(texels.values.data(), 4 * WIDTH, WIDTH, texels.sizes[1]);
    copy.dstArray = array;
    copy.extent = make_hipExtent(WIDTH, texels.sizes[1], texels.sizes[2]);
    copy.kind = hipMemcpyHostToDevice;
    HIP(hipMemcpy3D(&copy));
    check_sampling(axes == 1 ? "1-D" : axes == 2 ? "2-D" : "3-D", texels, resource);
    if (axes == 2) {
        hipSurfaceObject_t surface;
        HIP(hipCreateSurfaceObject(&surface, &resource));
        negate<<<1, dim3(WIDTH, HEIGHT)>>>(surface);
        std::vector<float> negated(WIDTH * HEIGHT);
        HIP(hipMemcpy2DFromArray(negated.data(), 4 * WIDTH, array, 0, 0, 4 * WIDTH, HEIGHT,
                                 hipMemcpyDeviceToHost));
        expect("surface", negated, [&](size_t i) { return -texels.values[i]; });
    }
    HIP(hipFreeArray(array));
}

void check_pitched()
{
    Texels texels(2);
    hipResourceDesc resource = {hipResourceTypePitch2D};
    auto &pitched = resource.res.pitch2D;
    pitched = {nullptr, hipCreateChannelDesc<float>(), WIDTH, HEIGHT};
    HIP(hipMallocPitch(&pitched.devPtr, &pitched.pitchInBytes, 4 * WIDTH, HEIGHT));
    HIP(hipMemcpy2D(pitched.devPtr, pitched.pitchInBytes, texels.values.data(), 4 * WIDTH,
                    4 * WIDTH, HEIGHT, hipMemcpyHostToDevice));
    check_sampling("pitched", texels, resource);
}

void check_linear()
{
    std::vector<uint8_t> bytes = random_integers<uint8_t>(SAMPLES);
    Buffer<uint8_t> colours(bytes);
    hipResourceDesc resource = {hipResourceTypeLinear};
    resource.res.linear = {colours.data, hipCreateChannelDesc<uchar4>(), SAMPLES};
    hipTextureDesc how = {};
    how.readMode = hipReadModeNormalizedFloat;
    hipTextureObject_t texture;
    HIP(hipCreateTextureObject(&texture, &resource, &how, nullptr));
    Buffer<float> out(SAMPLES);
    fetch_colours<<<1, SAMPLES>>>(texture, out.data);
    expect("linear", out.read(), [&](size_t i) { return bytes[i] / 255.f; });
}

// With an argument, it leaves out the images of one dimension.
int main(int count, char **)
{
    if (count == 1) {
        check_array(1);
        check_linear();
    }
    check_array(2);
    check_array(3);
    check_pitched();
    return finish();
}
