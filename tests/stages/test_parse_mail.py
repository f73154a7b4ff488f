from email.message import EmailMessage

from knowledge_pipeline.stages.parse.worker import parse_bytes
from tests.stages.documents import elements, pdf, refusal, text, texts


def mail(subject, body):
    message = EmailMessage()
    message["Subject"], message["From"], message["Bcc"] = subject, "a@example.com", "unseen@example.com"
    message.set_content(body)
    return message


def attach(message, name, data):
    message.add_attachment(data, maintype="application", subtype="octet-stream", filename=name)


def test_body_and_attachments_each_have_their_place():
    message, forwarded = mail("점검 결과", "plain copy"), mail("Earlier", "Old news")
    message.add_alternative("<p>See the <b>report</b></p>", subtype="html")
    attach(message, "보고서.pdf", pdf(text("First page"), text("Second page")))
    attach(message, "broken.docx", b"PK\x03\x04")
    attach(message, "tool.exe", b"MZ")
    attach(forwarded, "parts.csv", b"part,count\nseal,4")
    message.add_attachment(forwarded, filename="earlier.eml")
    parsed = parse_bytes(bytes(message), "eml")
    assert parsed.title == "점검 결과"
    names = "보고서.pdf, broken.docx, tool.exe, earlier.eml"
    assert [(element.text, str(element.place)) for element in parsed.elements] == [
        (f"Subject: 점검 결과\nFrom: a@example.com\nAttachments: {names}", "block 1"),
        ("See the report", "block 2"),
        ("First page", "attachment 보고서.pdf page 1"),
        ("Second page", "attachment 보고서.pdf page 2"),
        ("", "attachment broken.docx"),
        ("Subject: Earlier\nFrom: a@example.com\nAttachments: parts.csv", "attachment earlier.eml block 1"),
        ("Old news", "attachment earlier.eml block 2"),
        ("part | count\nseal | 4", "attachment earlier.eml/parts.csv lines 1-2"),
    ]


def test_korean_mail_from_an_old_program():
    raw = "Subject: 점검 안내\nContent-Type: text/plain; charset=ks_c_5601-1987\n\n필터를 교체합니다. 똠"
    assert texts(raw.encode("cp949"), "eml") == ["Subject: 점검 안내", "필터를 교체합니다. 똠"]
    word = b"Subject: =?ks_c_5601-1987?B?waGwyw==?=\n\nx"
    assert elements(word, "eml")[0].text == "Subject: 점검"


def test_cut_off_encrypted_and_endlessly_nested_mail_is_refused():
    message = mail("a", "b")
    attach(message, "notes.txt", b"words " * 100)
    assert refusal(bytes(message)[:-200], "eml") == "truncated"
    assert refusal(b"Content-Type: application/pkcs7-mime\n\nMIAG", "eml") == "encrypted"
    assert refusal(b"Content-Type: message/rfc822\n\n" * 12 + b"Subject: x\n\ny", "eml") == "limit"
