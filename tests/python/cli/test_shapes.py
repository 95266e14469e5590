"""Shape files as people and libraries write them, and the kernels that they keep."""

import json
import shlex

import pytest

import harness
from gemmsmith import cli
from gemmsmith.cli import shape_files
from gemmsmith.cli.operands import Shape
from gemmsmith_codegen.errors import ConfigError

SHAPES = "op,count,m,n,k,dtype,layout\ngemm,1,16,64,32,f16,rcr\ngrouped_m,8,512,64,32,bf16,rrr\n"


@pytest.fixture
def read(tmp_path):
    def shapes_of(content, **defaults):
        path = tmp_path / "shapes"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return [shape for _, shape in shape_files.read(path, **defaults)]

    return shapes_of


def dense(*sizes, **fields):
    return Shape(*sizes, **{"batch": 1} | fields)


@pytest.mark.parametrize(
    "text",
    [
        SHAPES,
        "\ufeff" + SHAPES.replace(",", ";").replace("\n", ";\r\n;;;\r\n"),
        "# a model\n\n" + SHAPES.upper().replace(",", "\t"),
        "Shapes of our model, 2026\n\n" + SHAPES.replace(",", "  "),
        SHAPES.replace(",", " | ").replace("\n", " |\n", 1).replace("\n", "\n|---|\n", 1),
        SHAPES.replace(",f16", ',"half"  ').replace("gemm,1", ",").replace(",", ", "),
        "sep=,\r" + SHAPES.replace(",1,", ",,").replace(",8,", ",8.0,").replace("\n", "\r"),
        "".join(f'"two\nlines",{line}\n' for line in SHAPES.splitlines()),
        "".join(f"note,{line}\n" for line in SHAPES.splitlines()),
        f"```csv\n{SHAPES}Total,9,528,128,64\n```",
        "m,n,k\n16,64,32\n" + SHAPES + SHAPES,
    ],
)
def test_shapes_as_people_save_them(read, text):
    assert read(text) == [dense(16, 64, 32), Shape(512, 64, 32, "bf16", layout="rrr", ragged_m=8)]


# y[16, 512] = x[16, 64] @ w[512, 64].T, which BLAS sees as TN with m and n exchanged.
LINEAR = {"lda": 64, "ldb": 64, "ldd": 512}
FORMATS = {
    "a batch": ("B,M,N,K\n8,16,512,64", [dense(16, 512, 64, batch=8)]),
    "labels": (
        ",Layer,m,n,k,calls,Time (ms),TFLOP/s,owner,_heads\n0,3,16,512,64,80,2,90,vision,8",
        [dense(16, 512, 64)],
    ),
    "scales": (
        "m,n,k,dtype,scales,Activation\n16,512,64,e4m3,Blocks,SwiGLU",
        [dense(16, 512, 64, "fp8", scales="blocks", activation="swiglu")],
    ),
    "aiter, quantised": (
        "M,N,K,q_dtype_w\n16,512,64,torch.int8\n16,512,64,torch.float8_e4m3fnuz",
        [dense(16, 512, 64, dtype, quantised=True) for dtype in ("i8", "fp8")],
    ),
    "aiter": (
        "M,N,K,bias,dtype,outdtype,scaleAB,bpreshuffle\n"
        "16,512,64,True,torch.bfloat16,torch.float32,False,False",
        [dense(16, 512, 64, "bf16", "f32", scales="none", bias=True)],
    ),
    "aiter, tuned": (
        "gfx,cu_num,M,N,K,libtype,kernelId,splitK,us,kernelName,tflops,bw,errRatio\n"
        "gfx942,304,16,512,64,ck,7,0,3,a_b,1,2,0",
        [dense(16, 512, 64)],
    ),
    "aiter, experts": (
        "token,model_dim,inter_dim,expert,topk,act_type,dtype,q_dtype_a,q_dtype_w,q_type,use_g1u1,"
        "doweight_stage1\n5,512,256,8,2,ActivationType.Silu,torch.bfloat16,torch.float8_e4m3fn,"
        "torch.float8_e4m3fn,QuantType.per_1x128,1,0",
        [
            Shape(
                10, 512, k, "fp8", "bf16", ragged_m=8, scales="blocks", quantised=True, activation=x
            )
            for k, x in ((512, "swiglu"), (256, "none"))
        ],
    ),
    "rocBLAS's table": (
        "transA,transB,M,N,batch_count,K,lda,ldb,ldc,input_type,output_type,solution_index\n"
        "N,T,512,16,4,64,512,16,512,bf16_r,f32_r,7",
        [Shape(16, 512, 64, "bf16", "f32", "crr", lda=16, ldb=512, ldd=512, batch=4)],
    ),
    "rocblas-bench's output": (
        "Device ID 0 : a GPU\nwith 1.5 GB memory, max. SCLK 1 MHz\n\n"
        "transA,transB,M,N,K,alpha,lda,beta,ldb,ldc,cold_iters,rocblas-Gflops,us\n"
        "T,N,512,16,64,1,64,1,64,512,2, 90.5, 12\n",
        [dense(16, 512, 64, addend=True, **LINEAR)],
    ),
    "rocBLAS's log": (
        "./rocblas-bench -f gemv -r f32_r --transposeA T -m 8 -n 8\nloss 0.5\n"
        + 2
        * "./rocblas-bench -f gemm_strided_batched_ex --transposeA N --transposeB N -m 512 -n 16 "
        "-k 64 --alpha -1 --a_type h --stride_a 0 --b_type h --stride_b 1024 --d_type s "
        "--batch_count 3 --compute_type f32_r --algo 0 --solution_index 0 --flags 0\n"
        + "rocblas-bench -f gemm \\\n  -m 512 -n 16 -k 64\n"
        "transA,transB,M,N,K,rocblas-Gflops,us\nN,N,512,16,64,1,1\n",
        [
            Shape(16, 512, 64, "f16", "f32", "rrr", batch=3, stride_a=1024, stride_b=0),
            dense(16, 512, 64, "f32", layout="rrr"),
        ],
    ),
    "rocBLAS's profile": (
        "- { rocblas_function: \"rocblas_sgemm\", transA: 'T', transB: 'N', M: 512, N: 16, K: 64, "
        "lda: 64, ldb: 64, ldc: 512, call_count: 9 }",
        [dense(16, 512, 64, "f32", **LINEAR)],
    ),
    "hipBLASLt's log": (
        "[rank0] hipblaslt-bench --api_method c -m 512 -n 16 -k 64 --lda 64 --ldb 64 --ldc 512 "
        "--ldd 512  --stride_a 0 --alpha 1.000000 --beta 0.000000 --transA T --transB N "
        "--batch_count 1 --scaleA 2 --scaleB 2 --bias_vector --bias_source d --a_type f8_fnuz_r "
        "--b_type bf8_fnuz_r --c_type bf16_r --d_type bf16_r --scale_type f32_r --bias_type f32_r "
        "--compute_type f32_r --algo_method index --activation_type gelu --any_stride --rotating 0",
        [
            dense(
                16,
                512,
                64,
                "bf8_fp8",
                "bf16",
                scales="rows",
                activation="gelu",
                bias=True,
                **LINEAR,
            )
        ],
    ),
    "hipBLASLt's groups": (
        "hipblaslt-bench --grouped_gemm -m 512 -n 10 -k 64 -m 512 -n 6 -k 64 --transA T --transB N",
        [Shape(16, 512, 64, ragged_m=2)],
    ),
    "hipblaslt-bench's output": (
        "hipBLASLt version: 1\n[0]:transA,transB,grouped_gemm,batch_count,m,n,k,a_type,b_type,"
        "d_type,hipblaslt-Gflops,us\n    T,N,0,1,512,16,64,bf16_r,bf16_r,f32_r,1,2\n"
        "    --Solution index: 5\n",
        [dense(16, 512, 64, "bf16", "f32")],
    ),
    "TunableOp": (
        "Validator,PT_VERSION,2.9.0\n"
        "GemmTunableOp_BFloat16_TN,tn_512_16_64_ld_64_64_512\n"
        "GemmAndBiasTunableOp_Half_TN,tn_512_16_64_ld_64_64_512,Default,0.01\n"
        "GemmStridedBatchedTunableOp_float_NT,nt_512_16_64_B_7\n"
        "ScaledGemmTunableOp_Float8_e4m3fnuz_Float8_e5m2fnuz_BFloat16_TN,"
        "tn_512_16_64_ld_64_64_512_rw_1_bias_None\n",
        [
            dense(16, 512, 64, "bf16", **LINEAR),
            dense(16, 512, 64, bias=True, **LINEAR),
            Shape(16, 512, 64, "f32", layout="crr", batch=7),
            dense(16, 512, 64, "bf8_fp8", "bf16", scales="rows", **LINEAR),
        ],
    ),
}


@pytest.mark.parametrize("name", FORMATS)
def test_other_tools_formats(read, name):
    text, expected = FORMATS[name]
    assert read(text) == expected


def test_a_log_says_which_types_are_left_out(read, capsys):
    log = "GemmTunableOp_int64_NN,nn_8_8_8\nGemmTunableOp_double_NN,nn_8_8_8"
    assert read(log) == [dense(8, 8, 8, "f64", layout="rrr")]
    assert "line 1 and its like are left out: unknown type 'int64'" in capsys.readouterr().err


def test_options_fill_in_what_a_row_leaves_open(read):
    found = read("m,n,k,dtype\n1,2,3,\n4,5,6,bf16", dtype=["fp8", "i8"], scales=["blocks"])
    scaled = [dense(1, 2, 3, dtype, scales="blocks") for dtype in ("fp8", "i8")]
    assert found == [*scaled, dense(4, 5, 6, "bf16")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("16,16,16", "line 1: the first line must name the columns"),
        ("8,8,8\nm,n,k\n1,1,1", "line 1: the first line must name the columns"),
        ("m,n,k,dtyp\n1,1,1,i8", "unknown column 'dtyp': did you mean dtype"),
        ("m,n,k,m\n1,1,1,2", "line 1: duplicate column 'm'"),
        ("m,n,k,b,batch_count\n1,1,1,2,3", "duplicate column 'batch'"),
        ("m,n,k,b,count\n1,1,1,2,3", "two numbers of batches"),
        ("m,n,k,G\n1,1,1,8", "column 'g' may change the problem"),
        ("m,n,k,heads\n1,1,1,8", "column 'heads' may change the problem"),
        ("m,n,k,w\n1,1,1,fp8", "column 'w' may change the problem"),
        ("m,n,k,weight\n1,1,1,fp8", "column 'weight': did you mean weights"),
        ("\n\nm,n\n1,1", "line 3: the first line must name the columns"),
        ("m,n,k,model_dtype\n1,1,1,fp8", "column 'model_dtype'"),
        ("m,n,k,quantization\n1,1,1,awq", "column 'quantization' may change the problem"),
        ("m,n,k,a_type,b_type\n1,1,1,bf16,fp8", "unknown type 'bf16_fp8'"),
        ("m,n,k,layout,transA\n1,1,1,rcr,T", "both a layout and transA"),
        ("hipblaslt-bench -m 8 -n 8 -k 8 --sparse_b", "column 'sparse_b' may change the problem"),
        ("GemmTunableOp_Half_TN,tn_512_16", "line 1: this is not a TunableOp signature"),
        ("m,n,k\n4,096,16,16", "line 2: there are 4 values for 3 columns"),
        ("m;n;k\n\n4.096;16;16", "line 3: m is '4.096', but must be a plain number"),
        ("m,n,k,op\n1,1,1,grouped_m", "line 2: count is ''"),
        ("m,n,k\n4.000,16,16", "line 2: m is '4.000', but must be a plain number"),
        ('m,n,k,note\n1,1,1,"open\n2,2,2,', "line 1: in the next row, .*; check its quotes"),
        ("m,n,k\n#DIV/0!,1,1\n2,2,2", "line 2: m is '#div/0!'"),
        ("m,n,k\n", "there is no shape"),
        (SHAPES.encode("utf-16"), "save it as UTF-8"),
        pytest.param("".join(f"{m},1,1\n" for m in range(100_001)), "than the limit", id="long"),
    ],
)
def test_a_mistake_in_shapes(read, text, cause):
    with pytest.raises(ConfigError, match=cause):
        read(text)


@harness.needs("gfx950")
@pytest.mark.parametrize(
    ("files", "options", "explained"),
    [
        (
            ["M,N,K\n4096,2112,7168"],
            "--dtype fp8 --scales blocks,mx",
            [f"-m 4096 -n 2112 -k 7168 --dtype fp8 --scales {x}" for x in ("none", "blocks", "mx")],
        ),
        (
            ["m,n,k\n131072,128256,8192", "m,n,k,dtype,scales\n4096,2112,7168,fp8,blocks"],
            "--swiglu",
            [
                f"{problem} --activation {activation}"
                for problem in (
                    "-m 131072 -n 128256 -k 8192",
                    "-m 4096 -n 2112 -k 7168 --dtype fp8 --scales blocks",
                )
                for activation in ("none", "swiglu")
            ],
        ),
    ],
)
def test_shapes_keep_the_kernels_that_their_calls_get(tmp_path, capsys, files, options, explained):
    def run(line):
        assert cli.main([*shlex.split(line), "--arch=gfx950", "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    for number, text in enumerate(files):
        (tmp_path / str(number)).write_text(text)
        options += f" --shapes {tmp_path}/{number}"
    kept = {each["name"] for each in run(f"list {options}")["architectures"]["gfx950"]["kernels"]}
    choices = [run(f"explain --simulator {each}")["kernels"][0]["kernel"] for each in explained]
    chosen = {name for choice in choices for name in choice.split(" + ")}
    assert chosen <= kept
    assert {name for name in kept - chosen if "_any_" not in name} == set()
    assert sum("_any_" not in name for name in chosen) >= 3
