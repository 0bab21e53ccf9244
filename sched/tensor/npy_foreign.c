#include "tensor/npy_foreign.h"

#include <string.h>

#include "core/integer.h"

#define FROM_IMAGE "convert it with numpy.save(name, numpy.asarray(PIL.Image.open(image)))"
#define FROM_PYTHON "load it in Python and write the array with numpy.save"
#define UNPACK "decompress it first"

static const struct {
    const char *start, *what, *remedy;
} formats[] = {
    { "PK", "a zip archive, as an .npz or a torch.save file is",
      "unzip an .npz to get its .npy files, or write one array with numpy.save" },
    { "\x80\x02", "a pickle", FROM_PYTHON },
    { "\x80\x03", "a pickle", FROM_PYTHON },
    { "\x80\x04", "a pickle", FROM_PYTHON },
    { "\x80\x05", "a pickle", FROM_PYTHON },
    { "\x89HDF", "an HDF5 file", FROM_PYTHON },
    { "MATLAB", "a MATLAB file", FROM_PYTHON },
    { "\x89PNG", "a PNG image", FROM_IMAGE },
    { "\xff\xd8\xff", "a JPEG image", FROM_IMAGE },
    { "II*", "a TIFF image", FROM_IMAGE },
    { "\x1f\x8b", "compressed with gzip", UNPACK },
    { "\xfd\x37zXZ", "compressed with xz", UNPACK },
    { "\x28\xb5\x2f\xfd", "compressed with zstd", UNPACK },
    { "version https://git-lfs", "a Git LFS pointer", "fetch the data with git lfs pull" },
};

ts_status ts_npy_refuse_foreign(const char *file, int64_t size)
{
    for (int i = 0; i < TS_COUNT(formats); i++) {
        size_t length = strlen(formats[i].start);
        if (size >= (int64_t)length && !memcmp(file, formats[i].start, length))
            return ts_fail(TS_ERR_FILE, "is not a .npy file: it is %s; %s", formats[i].what,
                           formats[i].remedy);
    }
    return ts_fail(TS_ERR_FILE, "is not a .npy file: it does not start with \\x93NUMPY; write the "
                                "array with numpy.save, not savetxt or tofile");
}
