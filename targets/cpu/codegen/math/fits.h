// Written by tools/fit_math.py, which states the range and the error of each fit.
#pragma once

#include "targets/cpu/codegen/math/polynomials.h"

namespace tilerun::codegen::math::fits {

// (exp(r) - 1 - r) / r^2
inline constexpr Fit kExp = {
    .f32 = {.terms = {0x1.fffff8p-2, 0x1.55548ep-3, 0x1.555b96p-5, 0x1.123bdp-7, 0x1.685352p-10}},
    .f64 = {.terms = {0x1.000000000000bp-1, 0x1.555555555550fp-3, 0x1.55555555502ap-5,
                      0x1.1111111122b4ap-7, 0x1.6c16c1852c01cp-10, 0x1.a01a014498ae6p-13,
                      0x1.a01997c656a0fp-16, 0x1.71deec62e8918p-19, 0x1.28af42a60c9fap-22,
                      0x1.add773f1864b3p-26}}};

// (exp(r) - 1 - r - r^2 / 2) / r^3
inline constexpr Fit kExpm1 = {
    .f32 = {.terms = {0x1.555556p-3, 0x1.5554fp-5, 0x1.110fep-7, 0x1.6d436ep-10, 0x1.a293cep-13}},
    .f64 = {.terms = {0x1.5555555555559p-3, 0x1.5555555555557p-5, 0x1.111111110f65p-7,
                      0x1.6c16c16c1577dp-10, 0x1.a01a01b00610cp-13, 0x1.a01a01ab13cadp-16,
                      0x1.71ddf808b6aep-19, 0x1.27e4d14428d45p-22, 0x1.af5f37267188dp-26,
                      0x1.1f83e1c58be04p-29}}};

// (2^r - 1 - r log(2)) / r^2
inline constexpr Fit kExp2 = {
    .f32 = {.terms = {0x1.ebfbd8p-3, 0x1.c6af84p-5, 0x1.3b30b2p-7, 0x1.5f0654p-10, 0x1.3f8e34p-13}},
    .f64 = {.terms = {0x1.ebfbdff82c5a5p-3, 0x1.c6b08d704a069p-5, 0x1.3b2ab6fb9ffbp-7,
                      0x1.5d87fe78bb42dp-10, 0x1.4309130f147dbp-13, 0x1.ffcbfbf15723fp-17,
                      0x1.62bfc71c16d7ep-20, 0x1.b525fb6661ce7p-24, 0x1.e61c1517c1f97p-28,
                      0x1.e849c89933911p-32}}};

// (sinh(r) - r) / r^3, in r^2
inline constexpr Fit kSinh = {
    .f32 = {.terms = {0x1.555556p-3, 0x1.110fep-7, 0x1.a293cep-13}},
    .f64 = {.terms = {0x1.5555555555559p-3, 0x1.111111110f65p-7, 0x1.a01a01b00610cp-13,
                      0x1.71ddf808b6aep-19, 0x1.af5f37267188dp-26}}};

// (cosh(r) - 1 - r^2 / 2) / r^4, in r^2
inline constexpr Fit kCosh = {
    .f32 = {.terms = {0x1.5554e4p-5, 0x1.6d514ep-10}},
    .f64 = {.terms = {0x1.5555555555558p-5, 0x1.6c16c16c1500ap-10, 0x1.a01a01ad776cfp-16,
                      0x1.27e4cc2648232p-22, 0x1.1f8bb5e5ff35ap-29}}};

// (2 atanh(s) - 2 s) / s^3, in s^2
inline constexpr Fit kLog = {
    .f32 = {.terms = {0x1.55557ap-1, 0x1.995ed8p-2, 0x1.31e03cp-2}},
    .f64 = {.terms = {0x1.5555555555594p-1, 0x1.999999997f72dp-2, 0x1.249249423c734p-2,
                      0x1.c71c51d50fa2ap-3, 0x1.7466486178ecdp-3, 0x1.39a0ddfa994c2p-3,
                      0x1.2f0d5e2c92795p-3}}};

// 2 atanh(s) / s, in s^2
inline constexpr Fit kLogInPairs = {
    .f32 = {.terms = {0x1p+1, 0x1.555554p-1, 0x1.999bd4p-2, 0x1.23f1ap-2, 0x1.ec1e42p-3},
            .lows = {0x0p+0}},
    .f64 = {.terms = {0x1p+1, 0x1.5555555555555p-1, 0x1.9999999999d0ap-2, 0x1.249249243a38cp-2,
                      0x1.c71c724a7cbe6p-3, 0x1.745ce2128cc86p-3, 0x1.3b2018201253ap-3,
                      0x1.0f68533def9e4p-3, 0x1.0f0485c94c1e5p-3},
            .lows = {0x0p+0}}};

// (1 + f)^(-1/3), to 16 bits
inline constexpr Fit kInverseCbrt = {
    .f32 = {.terms = {0x1.00003ep+0, -0x1.553eccp-2, 0x1.c5daa8p-3, -0x1.68da56p-3, 0x1.48da5cp-3,
                      -0x1.b437fcp-4}},
    .f64 = {.terms = {0x1.00003d5d63571p+0, -0x1.553ec8b693cccp-2, 0x1.c5db7c58693c2p-3,
                      -0x1.68dbc3feaa027p-3, 0x1.48d359a569ca8p-3, -0x1.b41b46d72d1d6p-4}}};

// The same, with digits to spare for a factor of 700
inline constexpr Fit kFineLog = {
    .f64 = {.terms = {0x1p+1, 0x1.5555555555555p-1, 0x1.999999999998ep-2, 0x1.24924924939ep-2,
                      0x1.c71c71c4bc185p-3, 0x1.745d187905ae3p-3, 0x1.3b13539cb1e97p-3,
                      0x1.11229a8b721dfp-3, 0x1.ddf16940367b7p-4, 0x1.ecf321e91b7e6p-4},
            .lows = {0x0p+0, 0x1.59cd05beb4d1dp-55, -0x1.012908b7734bfp-57}}};

// sin(pi r) / r, in r^2
inline constexpr Fit kSinPi = {
    .f32 = {.terms = {0x1.921fb6p+1, -0x1.4abbcep+2, 0x1.466bbap+1, -0x1.32ca2cp-1, 0x1.4ba6c6p-4},
            .lows = {-0x1.778a18p-24, -0x1.592b98p-24}},
    .f64 = {.terms = {0x1.921fb54442d18p+1, -0x1.4abbce625be53p+2, 0x1.466bc6775aad9p+1,
                      -0x1.32d2cce62ac0cp-1, 0x1.50783485cb231p-4, -0x1.e3074b4ffba08p-8,
                      0x1.e8eed1ad3765ep-12, -0x1.6c5bc0f47c3ep-16},
            .lows = {0x1.1a5ee67686477p-53, 0x1.131918cff04f9p-52}}};

// cos(pi r), in r^2
inline constexpr Fit kCosPi = {
    .f32 = {.terms = {0x1p+0, -0x1.3bd3ccp+2, 0x1.03c1dep+2, -0x1.55c632p+0, 0x1.d9f004p-3},
            .lows = {0x0p+0, -0x1.eaa4eep-24}},
    .f64 = {.terms = {0x1p+0, -0x1.3bd3cc9be45dep+2, 0x1.03c1f081b5aaep+2, -0x1.55d3c7e3c929fp+0,
                      0x1.e1f506836e44dp-3, -0x1.a6d1ec8489506p-6, 0x1.f9cc462b11961p-10,
                      -0x1.b2657abb2e916p-14},
            .lows = {0x0p+0, -0x1.2f877574f0a15p-52}}};

// The numerator of (atan(t) - t) / t^3, in t^2
inline constexpr Fit kAtanAbove = {
    .f32 = {.terms = {-0x1.55555p-2, -0x1.270e22p-2, -0x1.568886p-5}},
    .f64 = {.terms = {-0x1.5555555555533p-2, -0x1.7e4e6c01a06ebp-1, -0x1.2bc7dab75f3a7p-1,
                      -0x1.86fe4238e3286p-3, -0x1.8476cead5e872p-6, -0x1.88c5ba9c8faf4p-11}}};

// Its denominator
inline constexpr Fit kAtanBelow = {
    .f32 = {.terms = {0x1p+0, 0x1.76e3cp+0, 0x1.26b24ap-1, 0x1.a006e4p-5}},
    .f64 = {.terms = {0x1p+0, 0x1.6b879dce04d45p+1, 0x1.8418a1ce52321p+1, 0x1.821306532483p+0,
                      0x1.66f091025e467p-2, 0x1.0f306d685ea16p-5, 0x1.b34c38707bcabp-11}}};

// atan(t) / t, in t^2, up to tan(pi / 8)
inline constexpr Fit kAtanInPairs = {
    .f32 = {.terms = {0x1p+0, -0x1.555548p-2, 0x1.999124p-3, -0x1.23adeep-3, 0x1.b18dccp-4,
                      -0x1.f03c6ap-5},
            .lows = {0x0p+0}},
    .f64 = {.terms = {0x1p+0, -0x1.5555555555554p-2, 0x1.999999999961ep-3, -0x1.249249247437bp-3,
                      0x1.c71c71b6c3311p-4, -0x1.745d14a863987p-4, 0x1.3b136cc51d39ep-4,
                      -0x1.110c5f834d799p-4, 0x1.e1709f6245411p-5, -0x1.ab752ec4bf1b1p-5,
                      0x1.70cd69a2b2f4dp-5, -0x1.11f1985686a54p-5, 0x1.f0da6bb8cc03dp-7},
            .lows = {0x0p+0, -0x1.98f2dfa05722ep-57}}};

// (asin(s) - s) / s^3, in s^2
inline constexpr Fit kAsin = {
    .f32 = {.terms = {0x1.55554cp-3, 0x1.33389ap-4, 0x1.6cabap-5, 0x1.04a60cp-5, 0x1.d82adcp-7,
                      0x1.339b94p-5}},
    .f64 = {.terms = {0x1.5555555555577p-3, 0x1.333333332e1d7p-4, 0x1.6db6db72067c3p-5,
                      0x1.f1c71a9a612bcp-6, 0x1.6e8bde357e3ffp-6, 0x1.1c49fd309612cp-6,
                      0x1.ca1e4bde65f16p-7, 0x1.759020e3f57d1p-7, 0x1.60fff6c6f49f2p-7,
                      0x1.e995aa7ea282cp-9, 0x1.627f8e45fcf05p-6, -0x1.5667f5d274d99p-6,
                      0x1.0ac783d4e1577p-5}}};

// sin(r) / r, in r^2
inline constexpr Fit kSine = {
    .f64 = {.terms = {0x1p+0, -0x1.5555555555555p-3, 0x1.111111111110bp-7, -0x1.a01a01a018a05p-13,
                      0x1.71de3a53291a1p-19, -0x1.ae645284a5c25p-26, 0x1.61208708ec42bp-33,
                      -0x1.aa9fd281addddp-41},
            .lows = {0x0p+0, -0x1.4b2ff11ea6574p-57, -0x1.5f83319d9b3dcp-61}}};

// cos(r), in r^2
inline constexpr Fit kCosine = {
    .f64 = {.terms = {0x1p+0, -0x1p-1, 0x1.5555555555538p-5, -0x1.6c16c16c13abfp-10,
                      0x1.a01a019b1d303p-16, -0x1.27e4f721e3077p-22, 0x1.1ee9672c819d5p-29,
                      -0x1.8f72abb405db1p-37},
            .lows = {0x0p+0, 0x1.7897377d42a31p-58, 0x1.9e8fc652706p-60}}};

// erf(x) / x - 1, in x^2
inline constexpr Fit kErfNear = {
    .f32 = {.terms = {0x1.06eba2p-3, -0x1.81267p-2, 0x1.ce08aap-4, -0x1.b59cd2p-6, 0x1.422988p-8,
                      -0x1.26e382p-11}}};

// erfc(x)^(1/4), in x - 2
inline constexpr Fit kErfFar = {
    .f32 = {.terms = {0x1.0bcc7p-2, -0x1.27cc24p-2, 0x1.96133p-4, 0x1.c6563ep-8, -0x1.90325ep-7,
                      0x1.86831cp-10, 0x1.72e058p-11, -0x1.676f3ap-13}}};

// (exp(-x^2) / erfc(x) - 1) / x, in (x - 3.5) / (x + 3.5)
inline constexpr Fit kErfc = {
    .f32 = {.terms = {0x1.8ddaaep+0, 0x1.46774p-2, -0x1.fd2794p-4, 0x1.f53eb2p-7, 0x1.4580c2p-6,
                      -0x1.fb3c64p-7, 0x1.950644p-9, 0x1.0a808ep-8, -0x1.c037p-9, -0x1.c46c98p-10}},
    .f64 = {.terms = {0x1.8ddaadd8aab27p+0,   0x1.4677410e24f51p-2,  -0x1.fd29a54c41ecep-4,
                      0x1.f52b6c119098p-7,    0x1.46692d16503a1p-6,  -0x1.f8db1a0457c2dp-7,
                      0x1.605828b00ec78p-9,   0x1.b9bf6922ee78ep-9,  -0x1.5f94964f2783ap-9,
                      0x1.32816d306c666p-12,  0x1.8461b17b5f106p-11, -0x1.e6ccbf6476c1bp-12,
                      -0x1.48c0a58395a58p-16, 0x1.5186ecef7b602p-13, -0x1.1f05708b77dd3p-14,
                      -0x1.4d99a845d3f82p-16, 0x1.00362f2010a14p-15, -0x1.0884547fe489p-17,
                      -0x1.8c79ffbe13232p-18, 0x1.73cc1c12fd166p-18, -0x1.07d6570e31937p-21,
                      -0x1.fe2203eda48eap-20, 0x1.668d05dd16f6dp-21, 0x1.02ca4fdc2eca1p-21,
                      -0x1.4ba5139f13813p-23, -0x1.60883485cbbb2p-24}}};

// (erf_inv(x) / x - sqrt(pi) / 2) / w, in w - 3, where w is -log(1 - x^2)
inline constexpr Fit kErfInvCentre = {
    .f32 = {.terms = {0x1.f75726p-3, -0x1.69dec2p-10, -0x1.7cc8bep-10, 0x1.aedfacp-13,
                      -0x1.cf58d8p-19, -0x1.9de006p-19, 0x1.d6d126p-22, 0x1.9e548ap-29,
                      -0x1.fdf66cp-28, 0x1.6d429cp-31}},
    .f64 = {.terms = {0x1.f7572654c901p-3,    -0x1.69df13faf5c5ep-10, -0x1.7cc83828acf87p-10,
                      0x1.aee2b1a593f56p-13,  -0x1.d1541cf0f5f0ap-19, -0x1.9dd047d5a0c3ap-19,
                      0x1.ddde5ccc5b966p-22,  0x1.c43ad8cc4d497p-30,  -0x1.2227de2f2ddbbp-27,
                      0x1.10d020f1c6465p-30,  0x1.5ae36cdb199fbp-35,  -0x1.9f89f3abccacep-36,
                      0x1.272c3460efa44p-39,  0x1.c3892be055f8cp-43,  -0x1.23b1679185835p-44,
                      0x1.1cb090ab2428ep-48,  0x1.ca4904d1d3a29p-51,  -0x1.91af6e59a69ffp-53,
                      0x1.24d0af4d19948p-58,  0x1.bc821f92684bbp-59,  -0x1.8288108956ca2p-62,
                      -0x1.b8c51409b22c5p-66, 0x1.501e6fd84e1p-68}}};

// erf_inv(x) - sqrt(w), in 1 / sqrt(w) - 0.3125
inline constexpr Fit kErfInvTail = {
    .f32 = {.terms = {-0x1.54d2cp-3, -0x1.a53566p-5, 0x1.6270a4p-1, -0x1.167c94p+0, 0x1.c096e4p-1,
                      -0x1.06bd26p+2, 0x1.3dee06p+3}},
    .f64 = {.terms = {-0x1.54d2bfa1a151dp-3,  -0x1.a53557cde378dp-5,  0x1.626d9664e6143p-1,
                      -0x1.16759a6495a83p+0,  0x1.c9200ab9db493p-1,   -0x1.0f59a72217973p+2,
                      0x1.bb81ba9cba26ap+2,   0x1.09ab16203f3e8p+5,   0x1.3e25a82e93fc2p+5,
                      -0x1.1afe7e3a12807p+10, 0x1.aec2c41d9b25ep+9,   0x1.5e52bfc881684p+14,
                      -0x1.ce6a09460b9d5p+15, -0x1.5e42c34555f5bp+18, 0x1.18aaa237153cep+21,
                      -0x1.25fa8cfa0f097p+19, -0x1.466b5bcc86675p+25, 0x1.16c36b23c2924p+28,
                      -0x1.cfb564fc863edp+27, -0x1.9c54ee11e2fbbp+33, 0x1.deb99cdbea54ep+34,
                      0x1.9b4c3d69335cp+38,   -0x1.d90d99e7a8c2p+37,  -0x1.b4f00ff8c77d6p+42,
                      -0x1.94e6fb7516b52p+43}}};

// erf(x) / x, in x^2
inline constexpr Fit kErfInPairs = {
    .f64 = {.terms = {0x1.20dd750429b6dp+0, -0x1.812746b0379e2p-2, 0x1.ce2f21a0428e9p-4,
                      -0x1.b82ce3127cc37p-6, 0x1.565bcd0cd7ed6p-8, -0x1.c02db3c0940efp-11,
                      0x1.f9a3206ccad3ep-14, -0x1.f4d1e6b415bc3p-17, 0x1.b9e105862727dp-20,
                      -0x1.5f40dadf80ff5p-23, 0x1.fa3ebc4559434p-27, -0x1.46c0905b6fe48p-30,
                      0x1.5cf93534ea3a6p-34, -0x1.cac8dd28c2d09p-39},
            .lows = {0x1.073a1312d754cp-56, -0x1.40d0606050287p-58}}};

// lgamma(2 + t) / t
inline constexpr Fit kLgammaNear = {
    .f64 = {.terms = {0x1.b0ee6072093cep-2,   0x1.4a34cc4a60fa6p-2,   -0x1.13e001a55760ap-4,
                      0x1.51322ac7d84ddp-6,   -0x1.e404fc218dbd1p-8,  0x1.7add6eada9b77p-9,
                      -0x1.38ac5c2d46bb2p-10, 0x1.0b36af8d36628p-11,  -0x1.d3fd4b6881d95p-13,
                      0x1.a127acd30b63cp-14,  -0x1.78de9a8dd1084p-15, 0x1.580e897891f42p-16,
                      -0x1.3cb3c29e8bfd8p-17, 0x1.2583074ca0328p-18,  -0x1.1276a60eb25bp-19,
                      0x1.01d1edec7e0bdp-20,  -0x1.ce1bfa600f20bp-22, 0x1.a8ed9c0016367p-23,
                      -0x1.2001792b72fc5p-23, 0x1.24b1af43eb2dcp-24},
            .lows = {0x1.70c5b7955292dp-58, 0x1.01b4ca65aadf9p-56, 0x1.4fdaa3dd060e8p-58}}};

// The same, to 33 bits
inline constexpr Fit kWidenedLgammaNear = {
    .f64 = {.terms = {0x1.b0ee6072259f9p-2, 0x1.4a34cc4ea456ep-2, -0x1.13e00205e2b65p-4,
                      0x1.51321578a7576p-6, -0x1.e404237ed6887p-8, 0x1.7aec458c55cc7p-9,
                      -0x1.38d912e028b15p-10, 0x1.091ec874034c8p-11, -0x1.cbb25efadd767p-13,
                      0x1.e2373080f3326p-14, -0x1.d13373f0ecf86p-15}}};

// x times what Stirling's formula lacks, in 1 / x^2
inline constexpr Fit kLgammaFar = {
    .f64 = {.terms = {0x1.555555555554ap-4, -0x1.6c16c16bd3a02p-9, 0x1.a01a00a73cd6cp-11,
                      -0x1.3813146e84cd9p-11, 0x1.b93699f4b988fp-11, -0x1.f47a28633eca5p-10,
                      0x1.9498e111ed392p-8, -0x1.942ff764fbb17p-6, 0x1.a1ab3556aa05ep-4,
                      -0x1.7833ce95c6c1cp-2, 0x1.fd6605c8ca82fp-1, -0x1.b8c1c47228184p+0,
                      0x1.65d20abe82a38p+0},
            .lows = {0x1.f0d9e26509333p-58}}};

// The same, to 33 bits
inline constexpr Fit kWidenedLgammaFar = {
    .f64 = {.terms = {0x1.55555523edceap-4, -0x1.6c139cdab6c35p-9, 0x1.9e4499d0e920bp-11,
                      -0x1.1abe57ffeaa0bp-11, 0x1.a2ba1c507174ep-12}}};

// digamma(x) / (x - its root), in x - 1.5
inline constexpr Fit kDigammaNear = {
    .f64 = {.terms = {0x1.e6f0cbb873616p-1,   -0x1.b1cb63005ee96p-2,  0x1.eca189b8e6f6ap-3,
                      -0x1.2feeeb98a7e3ap-3,  0x1.8512e59039718p-4,   -0x1.fb4420299853ep-5,
                      0x1.4de9aa171f8a7p-5,   -0x1.b9f8b1502ae3ap-6,  0x1.2564719ab7152p-6,
                      -0x1.8635590db9e43p-7,  0x1.03c0a689582bap-7,   -0x1.5a0809de858c4p-8,
                      0x1.cd21e53013ea9p-9,   -0x1.3350950b129b5p-9,  0x1.99ad951973e27p-10,
                      -0x1.11443ffa8ac99p-10, 0x1.6c4e53c74797ep-11,  -0x1.e18488cf11905p-12,
                      0x1.41369bd623236p-12,  -0x1.cd5543b02609ep-13, 0x1.3270f059d78e2p-13,
                      -0x1.e49d9997273a4p-15, 0x1.49dba5534702ep-15,  -0x1.5fe41c72f00e5p-14,
                      0x1.d0a987eba6485p-15},
            .lows = {0x1.8f67e9001f62ap-55, -0x1.a6cca9f38b235p-56, 0x1.cb0b0416019dep-56,
                     -0x1.63dda9d16c37bp-57, -0x1.69401be0a0f12p-59}}};

// The same, to 33 bits
inline constexpr Fit kWidenedDigammaNear = {
    .f64 = {.terms = {0x1.e6f0cbb87fe2bp-1, -0x1.b1cb62d26569cp-2, 0x1.eca1894342c8fp-3,
                      -0x1.2fef1390716fbp-3, 0x1.85132f6837ac7p-4, -0x1.fb30613cf1769p-5,
                      0x1.4dd9c2738f27fp-5, -0x1.bc0b6fd998f01p-6, 0x1.26f08f01f7cc5p-6,
                      -0x1.6b88b8bf8eb17p-7, 0x1.e1977a52c79a5p-8, -0x1.f89d9c10c1a21p-8,
                      0x1.53691e1de636fp-8}}};

// (log(x) - 1 / (2 x) - digamma(x)) x^2, in 1 / x^2
inline constexpr Fit kDigammaFar = {
    .f64 = {.terms = {0x1.5555555555531p-4, -0x1.11111110dcd7p-7, 0x1.0410409a7cd2ep-8,
                      -0x1.1110da930c8f2p-8, 0x1.f06b400952e58p-8, -0x1.58b9ce4e16858p-6,
                      0x1.4d852806902dcp-4, -0x1.91dd62f08e364p-2, 0x1.024f53fe9c027p+1,
                      -0x1.2b8b5b244172ap+3, 0x1.0c22c694cc601p+5, -0x1.386f96e4f225dp+6,
                      0x1.59e54850fe156p+6},
            .lows = {-0x1.3b66df063eea7p-58}}};

// The same, to 33 bits
inline constexpr Fit kWidenedDigammaFar = {
    .f64 = {.terms = {0x1.55555471614f8p-4, -0x1.110d6c4ffdb73p-7, 0x1.02d1f604bf4c9p-8,
                      -0x1.f0789e3e79c8dp-9, 0x1.e96ac89b1b044p-9}}};

// i0e(x) sqrt(x + 4), in (x - 4) / (x + 4), to 26 bits
inline constexpr Fit kWidenedI0 = {
    .f64 = {.terms = {0x1.2bc5530aba75ep-1, -0x1.62d1fa8aad067p-2, 0x1.51edec600d32fp-2,
                      -0x1.6db6574dcafcdp-2, 0x1.5cf99fe0a9451p-2, -0x1.732882187fbcfp-3,
                      -0x1.14c7e9d671567p-4, 0x1.2bd541a53983cp-3, 0x1.69abec9ed9339p-6,
                      -0x1.c3ad7ca20538cp-4, -0x1.e979d57ca03a1p-6, 0x1.49f7b728fd37p-4,
                      0x1.28b9796a600dap-5, -0x1.810ca656b66d3p-5, -0x1.b446adeeafb5cp-6,
                      0x1.23b3463de7254p-6, 0x1.6327e3ae7af12p-7, -0x1.9c09d2d4e8e3fp-9,
                      -0x1.ed3269559664ap-10}}};

// i1e(x) (x + 4)^1.5 / x, likewise
inline constexpr Fit kWidenedI1 = {
    .f64 = {.terms = {0x1.02dbdeb7f89eap+0,  -0x1.3fda062a294acp+0, 0x1.23efe7015ca5ep+0,
                      -0x1.7454440105e56p-1, 0x1.2a50817d4ff4fp-3,  0x1.fd4d292216eaap-3,
                      -0x1.544cc6bb740d4p-3, -0x1.091484f1ceff8p-3, 0x1.bd6b1f6fd1253p-4,
                      0x1.e5bce157649f7p-4,  -0x1.c0a6417bbf1a7p-5, -0x1.f90bbca610508p-4,
                      0x1.8768728bf4c1fp-7,  0x1.b663147fe226ep-4,  0x1.058bcd630dee9p-7,
                      -0x1.0fe1158cccap-4,   -0x1.dda3a9c1c30b2p-8, 0x1.9e6a4011ef3dcp-6,
                      0x1.da22d9b4d3bddp-10, -0x1.1f3d5090e938bp-8}}};

// I0(x), in x^2
inline constexpr Fit kBesselI0Near = {
    .f64 = {.terms = {0x1p+0, 0x1p-2, 0x1p-6, 0x1.c71c71c71c68p-12, 0x1.c71c71c71d2bp-18,
                      0x1.23456789a4292p-24, 0x1.02e85c08fea02p-31, 0x1.522a43ef30a68p-39,
                      0x1.522a44504f50bp-47, 0x1.0b312f54a69aep-55, 0x1.5601b3a254bb8p-64,
                      0x1.69c8e80781ee1p-73, 0x1.41a4a3117bbf2p-82, 0x1.e690c393a1ec5p-92,
                      0x1.409d22996806p-101, 0x1.5a7e5d92cb988p-111, 0x1.ae24d7323c989p-121,
                      0x1.eb252afe8075cp-133, 0x1.21814fb2c00e7p-140},
            .lows = {0x0p+0, -0x1.23e13ef545728p-57, 0x1.0a858945b9d4p-56, -0x1.df28b9251a731p-63,
                     -0x1.4c2878f723b06p-72, -0x1.a4b3ef592fabbp-78, 0x1.b1c95f70ea7efp-84,
                     0x1.c1bfadaf5d8e2p-93}}};

// i0e(x) sqrt(x), in 1 / x
inline constexpr Fit kBesselI0Far = {
    .f64 = {.terms = {0x1.9884533d43651p-2, 0x1.9884533d43a45p-5, 0x1.cb94dda256bcdp-6,
                      0x1.debb16e025da5p-6, 0x1.6e8455a8f14b1p-5, 0x1.740f167b62c59p-4,
                      0x1.9f36bd0b4d432p-3, 0x1.548584bb3270cp+1, -0x1.a9562c055521bp+6,
                      0x1.13d54c35c9d95p+12, -0x1.028436a684769p+17, 0x1.6a14852ea4d3p+21,
                      -0x1.778a8c7be0a42p+25, 0x1.1bf93116316bep+29, -0x1.2f59266a6b429p+32,
                      0x1.b0410ea03ac06p+34, -0x1.6efc5724c365ep+36, 0x1.178f6c8405ce3p+37},
            .lows = {-0x1.dbcf1b37e797ep-56}}};

// I1(x) / x, in x^2
inline constexpr Fit kBesselI1Near = {
    .f64 = {.terms = {0x1p-1, 0x1p-4, 0x1.55555555555p-9, 0x1.c71c71c71d048p-15,
                      0x1.6c16c16c0e2ap-21, 0x1.845c8a0d79cfcp-28, 0x1.27e4fb712534ep-35,
                      0x1.522a445568824p-43, 0x1.2c9754f7cb7fep-51, 0x1.ab822554e5babp-60,
                      0x1.f1740764b2944p-69, 0x1.e278bba03b294p-78, 0x1.8b4b428fd8292p-87,
                      0x1.18b4588795cbdp-96, 0x1.43e0aa478ec6cp-106, 0x1.b1c66d18db244p-116,
                      0x1.e94678a420cep-128, 0x1.49ca8b745052cp-135},
            .lows = {0x0p+0, 0x1.acd54cecdb454p-56, 0x1.1acb0023ca75fp-58, 0x1.922c4d69ce8fbp-69,
                     -0x1.a8f64f94d7a99p-73, 0x1.e1a0fb1291351p-80, -0x1.63b8ae59ab073p-88,
                     -0x1.a16f0a458cf6bp-98}}};

// i1e(x) sqrt(x), in 1 / x
inline constexpr Fit kBesselI1Far = {
    .f64 = {.terms = {0x1.9884533d43651p-2, -0x1.32633e6df29d3p-3, -0x1.7efc0e0805017p-5,
                      -0x1.4f1c8f3097529p-5, -0x1.d73d0144cf76ap-5, -0x1.c69b3aebeac0fp-4,
                      -0x1.f01be0672dec2p-3, -0x1.75206da441822p+1, 0x1.c7646c776e4f7p+6,
                      -0x1.26db6e2c4b468p+12, 0x1.1387924a35925p+17, -0x1.80dddd9794648p+21,
                      0x1.8e229a4a27b17p+25, -0x1.2c4e244948384p+29, 0x1.4004c17e15b18p+32,
                      -0x1.c6efd03a4f1eap+34, 0x1.815aa47d4f6aap+36, -0x1.24e3084a46a2ap+37},
            .lows = {-0x1.b9fdf4e86cecep-56}}};

// sin(r) / r, in r^2, up to pi / 2 and to 35 bits
inline constexpr Fit kWidenedSine = {
    .f64 = {.terms = {0x1p+0, -0x1.55555546efe1cp-3, 0x1.11110c310b209p-7, -0x1.a017d2c5c74c9p-13,
                      0x1.716fbab6487d9p-19, -0x1.9a58d888f2e1fp-26}}};

// 2 atanh(s) / (s log(2)), in s^2, to 37 bits
inline constexpr Fit kWidenedLog2 = {
    .f64 = {.terms = {0x1.71547652bed46p+1, 0x1.ec709d1386f04p-1, 0x1.27777f6ecc804p-1,
                      0x1.a58dbc73e77acp-2, 0x1.5ce4e766438e1p-2}}};

// 2^r, to 28 bits
inline constexpr Fit kWidenedExp2 = {
    .f64 = {.terms = {0x1p+0, 0x1.62e430c688ed4p-1, 0x1.ebfbdcf8b4486p-3, 0x1.c6aed61c2af16p-5,
                      0x1.3b2cc347135d2p-7, 0x1.5f44dc126b0e5p-10, 0x1.4258d7d758223p-13}}};

}  // namespace tilerun::codegen::math::fits
